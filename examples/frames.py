"""A producer draws frames in tcopy's memory, and a consumer reads them there.

Only a token passes through the queue, whatever the size of a frame. It needs numpy.
"""

from __future__ import annotations

import multiprocessing

import tcopy

N_FRAMES = 10
SHAPE = 1080, 1920, 3


def produce(queue: multiprocessing.Queue[tcopy.Tensor]) -> None:
    with tcopy.connect() as client:
        for number in range(N_FRAMES):
            frame = client.empty(SHAPE, "uint8")
            frame.numpy()[:] = number  # where a decoder would write
            queue.put(frame)


def main() -> None:
    with tcopy.start_daemon():
        queue: multiprocessing.Queue[tcopy.Tensor] = multiprocessing.Queue(maxsize=4)
        producer = multiprocessing.Process(target=produce, args=(queue,), daemon=True)
        producer.start()
        for _ in range(N_FRAMES):
            frame = queue.get()  # this frees the last one
            print(f"{frame} has a brightness of {frame.numpy().mean():.0f}")
        producer.join()


if __name__ == "__main__":
    main()
