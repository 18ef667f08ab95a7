"""A camera draws frames in a channel's slots, and a viewer reads them there. It needs numpy.

The first camera is killed in the middle of a frame, and a second carries on. frames.c is the same
stream in C.
"""

import multiprocessing
import os
import signal

import tcopy

N_FRAMES = 10
SHAPE = 1080, 1920, 3


def film(dies_at: int | None) -> None:
    with tcopy.connect().create_channel("cam") as channel:
        channel.wait_for_readers()
        while True:
            with channel.write(SHAPE, "uint8") as frame:
                frame.numpy()[:] = frame.sequence  # where a decoder would write
                if frame.sequence == dies_at:
                    os.kill(os.getpid(), signal.SIGKILL)
            if frame.sequence == N_FRAMES - 1:
                return


def run_cameras() -> None:
    for dies_at in 5, None:
        camera = multiprocessing.Process(target=film, args=(dies_at,))
        camera.start()
        camera.join()


def main() -> None:
    with tcopy.start_daemon(), tcopy.connect() as client:
        cameras = multiprocessing.Process(target=run_cameras)
        cameras.start()
        with client.subscribe("cam", timeout=60) as reader:
            for frame in reader:
                print(f"frame {frame.sequence} has a brightness of {frame.numpy().mean():.0f}")
        cameras.join()


if __name__ == "__main__":
    main()
