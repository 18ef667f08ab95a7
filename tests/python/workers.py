"""What runs in other processes. It imports no framework, so that they start quickly."""

import tcopy


def double(tensor):
    view = memoryview(tensor)
    view[0] *= 2
    return tensor


def describe(bundle):
    return bundle.version, bundle.metadata, [(key, bytes(t)) for key, t in bundle.items()]


def make(client, text):
    return client.put(text)


def send_and_exit(send):
    client = tcopy.connect()
    send([client.put(b"one"), client.bundle({"k": b"two"})])


def put_and_exit(queue):
    send_and_exit(queue.put)


def write_and_exit(pipe):
    send_and_exit(pipe.send)


def put_many_and_close(queue):
    with tcopy.connect() as client:
        for i in range(50):
            queue.put([client.put(bytes([i])), client.bundle(bytes([i]))])


def make_and_close(text):
    with tcopy.connect() as client:
        return client.put(text)


def add_one(array):
    array += 1
    return array


class Blocks:
    """A dataset whose items are new tensors."""

    def __len__(self):
        return 100

    def __getitem__(self, i):
        return tcopy.connect().zeros(1 << 16)


class Rows:
    """A dataset whose items are a resident tensor's rows, and new tensors."""

    def __init__(self, client, table):
        self.client, self.table = client, table

    def __len__(self):
        return len(self.table)

    def __getitem__(self, i):
        return self.table[i], self.client.put(self.table[i].neg(), copy=True)
