"""Turns texts into flat arrays of token ids, and cuts windows from them.

Most tokenizers treat each word by itself, and a corpus repeats its words. So texts are cut before their
spaces, and only the pieces that were not seen before go through the model's own tokenizer.
"""

import threading
from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from tokenizers import Tokenizer

from propray.arrays import Ragged, slices
from propray.text.flat import FlatTexts, character_table

_MAX_REMEMBERED_PIECES = 300_000
_MAX_REMEMBERED_TOKENS = 3_000_000
_TEXTS_CHECKED = 4
_PIECES_PER_STRING = 64
# A normaliser may drop other characters or turn them into spaces, which would change how a space is read.
_SAFE_BESIDE_SPACE = r"[!-~‘’“”«»–—[[\p{L}\p{N}]&&\p{NFKC_QC=Y}--\p{GCB=Prepend}]]"
_PROBE = "It's a  test, of the naïve U.S. way: 1 000 km² – “so” 漢字 ok\n\nend . The <mask> [SEP] a b"


class TokenizedTexts(NamedTuple):
    """The tokens of some texts, without special tokens."""

    ids: np.ndarray
    offsets: np.ndarray
    """The start and end of each token, as (tokens, 2). They are positions in `FlatTexts`."""
    bounds: np.ndarray
    """The index of each text's first token, followed by the number of tokens."""


class Tokens:
    """A wrapper around a tokenizer that encodes many texts at once, and adds special tokens to windows."""

    def __init__(self, tokenizer: Any, max_tokens: int) -> None:
        self.backend = Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
        self.backend.no_truncation()
        self.backend.no_padding()
        # "<mask>" in a user's text is six characters, not an instruction.
        self.backend.encode_special_tokens = True
        self.unknown = tokenizer.unk_token_id or 0
        self._special = list(set(tokenizer.all_special_ids) - {self.unknown})

        probe = self.backend.encode("a")
        inner = [index for index, sequence in enumerate(probe.sequence_ids) if sequence is not None]
        self.prefix, self.suffix = probe.ids[: inner[0]], probe.ids[inner[-1] + 1 :]
        self.room = max_tokens - len(self.prefix) - len(self.suffix)
        """The number of tokens that a window has left for text, after its special tokens."""

        self._lock = threading.Lock()
        self._pieces: pa.LargeStringArray
        self._tokens: Ragged
        self._forget_pieces()
        self.by_piece = self._splits_at_spaces()
        """Whether texts are encoded piece by piece. This ends for good if it ever gives other tokens."""
        self.encode(FlatTexts.of([_PROBE]))

    def encode(self, texts: FlatTexts) -> TokenizedTexts:
        """Encode the texts. A few are also encoded whole, to check that their pieces gave the same tokens."""
        count = len(texts.strings)
        by_piece = self.by_piece and count > 0
        if by_piece:
            tokens = self._encode_pieces(texts)
            checked = np.unique(np.linspace(0, count - 1, _TEXTS_CHECKED, dtype=np.int64))
            found, expected = tokens.take(checked), self._encode_whole(texts.strings.take(checked))
            # A start may or may not include the space before it, which no reader of offsets depends on.
            ids_and_ends = np.s_[:, ::2]
            by_piece = np.array_equal(
                found.values[ids_and_ends],
                _shifted(expected, texts.bounds[checked]).values[ids_and_ends],
            )
            # Only False is ever written, or a thread whose texts agreed could undo another's finding.
            if not by_piece:
                self.by_piece = False
        if not by_piece:
            tokens = _shifted(self._encode_whole(texts.strings), texts.bounds[:-1])
        return TokenizedTexts(tokens.values[:, 0].astype(np.int32), tokens.values[:, 1:], tokens.bounds)

    def windows(self, ids: np.ndarray, parts: Sequence[tuple[np.ndarray, np.ndarray]]) -> Ragged:
        """Return windows that each join one slice of `ids` from every (starts, stops) pair in `parts`.

        A window gets the special tokens around it. An empty one holds one unknown token.
        """
        is_empty = sum(stops - starts for starts, stops in parts) == 0
        prefix = np.full(len(parts[0][0]), len(ids))
        unknown = prefix + len(self.prefix)
        parts = [(prefix, unknown + is_empty), *parts, (unknown + 1, unknown + 1 + len(self.suffix))]
        starts, stops = (np.stack(side, 1).reshape(-1) for side in zip(*parts, strict=True))
        extended = np.concatenate([ids, [*self.prefix, self.unknown, *self.suffix]], dtype=np.int32)
        values, bounds = slices(extended, starts, stops)
        return Ragged(values, bounds[:: len(parts)])

    def _splits_at_spaces(self) -> bool:
        pre_tokenizer = self.backend.pre_tokenizer
        added = (token.content.strip() for token in self.backend.get_added_tokens_decoder().values())
        splits = pre_tokenizer is not None and len(pre_tokenizer.pre_tokenize_str("a b c")) >= 3
        return splits and not any(" " in content for content in added)

    def _encode_whole(self, strings: pa.Array) -> Ragged:
        """Return the id, start and end (tokens, 3) of each string's tokens, from the model's tokenizer."""
        encodings = self.backend.encode_batch(strings.to_pylist(), add_special_tokens=False)
        ids = np.fromiter(chain.from_iterable(encoding.ids for encoding in encodings), np.int64)
        pairs = chain.from_iterable(encoding.offsets for encoding in encodings)
        offsets = np.fromiter(chain.from_iterable(pairs), np.int64).reshape(-1, 2)
        # A vocabulary can hold the special tokens as ordinary pieces too.
        ids[np.isin(ids, self._special)] = self.unknown
        return Ragged.from_lengths(np.column_stack([ids, offsets]), list(map(len, encodings)))

    def _encode_pieces(self, texts: FlatTexts) -> Ragged:
        """Return what `_encode_whole` does, but with offsets that are positions in `texts`."""
        is_cut = _safe_spaces(texts.characters)
        # A space at the end of a text is not before a word.
        is_cut[texts.bounds - 1] = False
        is_cut[texts.bounds] = True
        cuts = np.flatnonzero(is_cut)
        pieces = texts.pieces(cuts).dictionary_encode()
        with self._lock:
            if (
                len(self._pieces) > _MAX_REMEMBERED_PIECES
                or len(self._tokens.values) > _MAX_REMEMBERED_TOKENS
            ):
                self._forget_pieces()
            known = pc.index_in(self._pieces, value_set=pieces.dictionary)
            row_of_piece = np.full(len(pieces.dictionary), -1)
            row_of_piece[known.drop_null()] = pc.indices_nonzero(known.is_valid())
            new = np.flatnonzero(row_of_piece < 0)
            row_of_piece[new] = len(self._pieces) + np.arange(len(new))
            new_pieces = pieces.dictionary.take(new)
            self._tokens = Ragged.concatenate([self._tokens, self._encode_joined(new_pieces)])
            self._pieces = pa.concat_arrays([self._pieces, new_pieces])
            tokens = _shifted(self._tokens.take(row_of_piece[pieces.indices]), cuts[:-1])
        return Ragged(tokens.values, tokens.bounds[np.searchsorted(cuts, texts.bounds)])

    def _encode_joined(self, strings: pa.Array) -> Ragged:
        """Return what `_encode_whole` does for pieces. It joins those that it can, which halves the time."""
        if not len(strings):
            return self._encode_whole(strings)
        pieces = FlatTexts.of(strings.to_pylist())
        bounds = pieces.bounds
        is_joined = _safe_spaces(pieces.characters)[bounds] & (np.diff(bounds, append=0) > 1)
        is_joined[::_PIECES_PER_STRING] = False
        firsts = np.flatnonzero(~is_joined)
        tokens = _shifted(self._encode_whole(pieces.pieces(bounds[firsts])), bounds[firsts[:-1]])
        owners = np.maximum(
            np.searchsorted(bounds, tokens.values[:, 2]) - 1, firsts[:-1].repeat(tokens.lengths)
        )
        return _shifted(
            Ragged.from_lengths(tokens.values, np.bincount(owners, minlength=len(strings))), -bounds[:-1]
        )

    def _forget_pieces(self) -> None:
        self._pieces = pa.array([], pa.large_string())
        self._tokens = Ragged.from_lengths(np.empty((0, 3), np.int64), [])


def _safe_spaces(characters: np.ndarray) -> np.ndarray:
    """Return whether a text may be cut before each character, and then False for its end."""
    is_safe = character_table(_SAFE_BESIDE_SPACE)[characters]
    is_cut = np.zeros(len(characters) + 1, bool)
    is_cut[1:-2] = (characters[1:-1] == ord(" ")) & is_safe[:-2] & is_safe[2:]
    return is_cut


def _shifted(tokens: Ragged, starts: np.ndarray) -> Ragged:
    """Add the start of each row to the offsets of its tokens, in place."""
    shifts = np.repeat(starts, tokens.lengths)
    tokens.values[:, 1] += shifts
    tokens.values[:, 2] += shifts
    return tokens


def both_ends(starts: np.ndarray, stops: np.ndarray, room: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return the two parts of each slice that are left when its middle is dropped to fit it in `room`."""
    middle = np.minimum(stops, starts + room - room // 2)
    return [(starts, middle), (np.maximum(middle, stops - room // 2), stops)]
