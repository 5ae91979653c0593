"""Says which columns a saved model writes, and with which labels, without loading it."""

from propray.formats.annotations.prob_columns import Prediction
from propray.models import folder as model_folder
from propray.models import side_by_side
from propray.paths import AnyPath
from propray.recipe.tasks import TASK_INFO


def predictions_of(folder: AnyPath) -> dict[str, Prediction]:
    """Return the columns that hold the predictions of the model in `folder`."""
    if model_folder.read_description(folder)["kind"] == side_by_side.KIND:
        return {
            f"{name}_{column}": prediction
            for name, member in model_folder.members_of(folder).items()
            for column, prediction in predictions_of(member).items()
        }
    predictions = {column: Prediction(column, []) for column in side_by_side.predicted_columns(folder)}
    for description in model_folder.descriptions_in_order(folder):
        task, labels = TASK_INFO[description["task"]], list(filter(None, description["settings"]["labels"]))
        for column in predictions.keys() & set(task.writes):
            predictions[column] = Prediction(column, labels, task.reads_spans)
    return predictions
