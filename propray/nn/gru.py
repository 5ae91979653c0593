"""A bidirectional GRU over word vectors, which transformers loads and saves like any encoder."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors
from torch import Tensor, nn
from transformers import AutoConfig, AutoModel, PreTrainedConfig, PreTrainedModel, PreTrainedTokenizerFast
from transformers.modeling_outputs import BaseModelOutput

_PAD, _UNKNOWN, _FIRST = _SPECIAL = ("[PAD]", "[UNK]", "[CLS]")


class GruConfig(PreTrainedConfig):
    model_type = "propray-gru"

    def __init__(
        self, vocab_size: int = 3, width: int = 1, hidden_size: int = 2, dropout: float = 0.1, **rest: Any
    ) -> None:
        self.vocab_size, self.width, self.hidden_size, self.dropout = vocab_size, width, hidden_size, dropout
        super().__init__(**rest)


class GruEncoder(PreTrainedModel):
    config_class = GruConfig

    def __init__(self, config: GruConfig) -> None:
        super().__init__(config)
        self.embed_tokens = nn.Embedding(config.vocab_size, config.width)
        self.dropout = nn.Dropout(config.dropout)
        self.gru = nn.GRU(config.width, config.hidden_size // 2, batch_first=True, bidirectional=True)
        self.post_init()

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> BaseModelOutput:
        """Return the maximum plus the mean of all words' states, as a sequence of length one.

        A classifier reads the first position, so it gets this pooled vector.
        """
        lengths = attention_mask.sum(1)
        words = self.dropout(self.embed_tokens(input_ids))
        # Packed, or the backward direction would start in the padding.
        packed = nn.utils.rnn.pack_padded_sequence(words, lengths.cpu(), True, enforce_sorted=False)
        states, _ = nn.utils.rnn.pad_packed_sequence(self.gru(packed)[0], True, total_length=words.shape[1])
        highest = states.masked_fill(attention_mask[:, :, None] == 0, -1).amax(1)
        pooled: Any = (highest + states.sum(1) / lengths[:, None])[:, None]
        return BaseModelOutput(last_hidden_state=pooled)


AutoConfig.register(GruConfig.model_type, GruConfig)
AutoModel.register(GruConfig, GruEncoder)


def words_of(text: str) -> list[str]:
    """Split the text into words as the encoder's tokenizer does."""
    normalized = normalizers.NFC().normalize_str(text)
    return [word for word, _ in pre_tokenizers.BertPreTokenizer().pre_tokenize_str(normalized)]


def save_gru(words: list[str], vectors: np.ndarray, size: int, folder: Path) -> None:
    """Write an untrained encoder and its tokenizer. Words outside `words` share the zero vector."""
    word_indices = [index for index, word in enumerate(words) if word not in _SPECIAL]
    vocabulary = {
        word: token_id for token_id, word in enumerate([*_SPECIAL, *(words[index] for index in word_indices)])
    }
    tokenizer = Tokenizer(models.WordLevel(vocabulary, _UNKNOWN))
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizers.NFC(), pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.TemplateProcessing(f"{_FIRST} $A", special_tokens=[(_FIRST, 2)])
    PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, pad_token=_PAD, unk_token=_UNKNOWN, cls_token=_FIRST
    ).save_pretrained(folder)
    torch.manual_seed(0)
    encoder = GruEncoder(GruConfig(len(vocabulary), vectors.shape[1], 2 * size))
    table = torch.from_numpy(vectors[word_indices])
    # fastText's values are far smaller than a GRU's initial weights expect.
    encoder.embed_tokens.weight.data = nn.functional.pad(table / table.std(), (0, 0, len(_SPECIAL), 0))
    encoder.save_pretrained(folder)
