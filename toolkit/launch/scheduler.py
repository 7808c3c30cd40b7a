"""MindSpore's scheduler, through which the ranks find each other. The launcher runs this file in its own process."""

import mindspore as ms

if __name__ == "__main__":
    ms.set_device("CPU")
    ms.communication.init()  # MindSpore then serves the ranks from its exit handler, until they have all ended
