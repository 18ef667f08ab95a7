"""PyTorch captures a graph on resident weights, while arrays of tcopy's are dropped."""

import threading

import step

WIDTH = 256
DROPPED_SHAPE = 4096, 1024


def main():
    tcopy = step.need_tcopy()
    torch = step.need_torch()
    client = tcopy.connect()

    # Small whole numbers multiply exactly, whichever kernel PyTorch picks.
    torch.manual_seed(0)
    private = torch.randint(-4, 5, (WIDTH, WIDTH)).float()
    client.publish("graph-weights", {"weight": client.put(private, device="cuda")})
    weight = client.open("graph-weights")["weight"].torch()
    result = client.zeros((WIDTH, WIDTH), "float32", device="cuda")
    output = result.torch()
    given = torch.zeros(WIDTH, WIDTH, device="cuda")

    # cuBLAS must have started before a capture, and on a stream other than the default one.
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        torch.mm(given, weight, out=output)
    dropped = [client.zeros(DROPPED_SHAPE, "float32", device="cuda").torch() for _ in range(2)]

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        torch.mm(given, weight, out=output)
        dropped.pop()
        thread = threading.Thread(target=dropped.clear)
        thread.start()
        thread.join()
        output.add_(1)

    for _ in range(2):
        values = torch.randint(-4, 5, (WIDTH, WIDTH)).float()
        given.copy_(values)
        graph.replay()
        torch.cuda.synchronize()
        if not torch.equal(result.copy_to(torch.empty(WIDTH, WIDTH)), values @ private + 1):
            step.fail("a replay of the graph gives wrong values")
    client.unpublish("graph-weights")
    return f"torch {torch.__version__} captures and replays a graph while arrays are dropped"


if __name__ == "__main__":
    step.run(main)
