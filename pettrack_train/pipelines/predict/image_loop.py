"""Run a model on many images, so that a failure on one image does not affect the others."""

from collections import Counter
from collections.abc import Iterator, Sequence

from pettrack_train.core.messages import MAX_LISTED_ITEMS, describe_error
from pettrack_train.core.progress import show_progress
from pettrack_train.errors import PetTrackError
from pettrack_train.io.image_inputs import ImageInput
from pettrack_train.io.images.reader import LoadedImage
from pettrack_train.pipelines.predict.entries import AnimalPrediction, OutputSets, predict_image
from pettrack_train.pose.protocol import PoseModel

# If the model raises the same error this often before any success, the model is the cause.
_MAX_IDENTICAL_MODEL_ERRORS = 3


def predict_images(
    model: PoseModel,
    inputs: Sequence[ImageInput],
    output_sets: OutputSets,
    errors: list[str],
    focal: float | None = None,
    withers_height: float | None = None,
) -> Iterator[tuple[ImageInput, LoadedImage, list[AnimalPrediction]]]:
    """Yield each image with its predictions, and append a message to ``errors`` for each failure.

    Raises:
        PetTrackError: If every image fails.
    """
    model_error_counts = Counter[str]()
    has_succeeded = False
    for image_input in show_progress(inputs, "Predicting"):
        try:
            image = image_input.read()
        except PetTrackError as error:
            errors.append(describe_error(error))
            continue
        try:
            predictions = predict_image(
                model, image_input, image, output_sets, focal, withers_height
            )
        except ImportError:
            raise
        except Exception as error:  # for example, running out of memory on one large image
            cause = describe_error(error)
            model_error_counts[cause] += 1
            if not has_succeeded and model_error_counts[cause] == min(
                _MAX_IDENTICAL_MODEL_ERRORS, len(inputs)
            ):
                raise
            errors.append(f"the model failed on {image_input.path}: {cause}")
            continue
        has_succeeded = True
        yield image_input, image, predictions
    if not has_succeeded:
        raise PetTrackError("\n".join(errors[:MAX_LISTED_ITEMS]))
