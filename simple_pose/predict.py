"""Find the joints of people in pictures. Each gives a picture with the skeletons drawn, and COCO JSON."""

if not __package__:  # started as a file
    from _standalone import find_package

    __package__ = find_package()

from mszoo.common.device import use_device
from mszoo.common.files import write_json
from mszoo.common.flags import parse
from mszoo.common.images import plan_outputs, read_rgb, write_png
from mszoo.common.log import log
from mszoo.common.program import Argv, program

from .src.boxes import persons_in
from .src.config import PredictConfig
from .src.drawing import draw_pose
from .src.estimate import MIN_CONFIDENCE, Estimator
from .src.weights import load_network


def predict(config: PredictConfig) -> None:
    use_device(config)
    outputs = plan_outputs(config.inputs, config.output, ".png")
    network, weights = load_network(config.ckpt_path, image_size=config.image_size, strided_conv=config.strided_conv)
    persons = persons_in(list(outputs), config.boxes, config.box, weights.skeleton.category_id)
    estimator = Estimator(network, weights.architecture, weights.skeleton, config.flip_test)
    for source, target in outputs.items():
        image, poses = read_rgb(source), estimator.without_repeats(estimator(persons[source]))
        for pose in poses:
            image = draw_pose(image, pose.joints[:, :2], pose.joints[:, 2] > MIN_CONFIDENCE, weights.skeleton)
        write_png(target, image)
        write_json(target.with_suffix(".json"), [pose.result() for pose in poses])
        log.info("%s -> %s and .json, with %d poses", source, target, len(poses))


@program
def main(argv: Argv) -> None:
    predict(parse(PredictConfig, argv))


if __name__ == "__main__":
    main()
