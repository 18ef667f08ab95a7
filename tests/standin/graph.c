#include "tests/standin/graph.h"

#include <string.h>

#include "tests/standin/capture.h"

struct CUgraph_st {
	struct object object;
	struct work *nodes;
};

struct CUgraphExec_st {
	struct object object;
	struct work *nodes;
};

CUgraph graph_new(struct work *nodes)
{
	CUgraph graph = object_new(OBJECT_GRAPH, sizeof(*graph));

	graph->nodes = nodes;
	return graph;
}

void graph_free_nodes(struct work *nodes)
{
	for (struct work *next; nodes; nodes = next) {
		next = nodes->next;
		free(nodes);
	}
}

static struct work *copy_node(const struct work *node)
{
	struct work *copy = memcpy(standin_allocate(node->n_bytes), node, node->n_bytes);

	copy->next = NULL;
	return copy;
}

CUresult cuGraphInstantiate(CUgraphExec *phGraphExec, CUgraph hGraph, unsigned long long flags)
{
	DRIVER_CALL(NEEDS_NO_CAPTURE);
	static uint64_t last_number;
	struct work **end;

	if (flags || !object_is(hGraph, OBJECT_GRAPH) ||
	    hGraph->object.context != context_current())
		return CUDA_ERROR_INVALID_VALUE;

	*phGraphExec = object_new(OBJECT_EXECUTABLE, sizeof(**phGraphExec));
	end = &(*phGraphExec)->nodes;
	last_number++;
	for (const struct work *node = hGraph->nodes; node; node = node->next) {
		*end = copy_node(node);
		(*end)->graph_number = last_number;
		end = &(*end)->next;
	}
	return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec hGraphExec, CUstream hStream)
{
	DRIVER_CALL(NEEDS_CONTEXT);
	CUresult result;

	if (!object_is(hGraphExec, OBJECT_EXECUTABLE) ||
	    hGraphExec->object.context != context_current())
		return CUDA_ERROR_INVALID_VALUE;
	if (!stream_is_usable(hStream))
		return CUDA_ERROR_INVALID_HANDLE;

	result = captures_admit_uncapturable(hStream);
	for (struct work *node = hGraphExec->nodes; node && result == CUDA_SUCCESS;
	     node = node->next)
		result = stream_queue(hStream, copy_node(node));
	return result;
}

CUresult cuGraphDestroy(CUgraph hGraph)
{
	DRIVER_CALL(NEEDS_CONTEXT);

	if (!object_is(hGraph, OBJECT_GRAPH))
		return CUDA_ERROR_INVALID_VALUE;
	graph_free_nodes(hGraph->nodes);
	object_free(hGraph);
	return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec hGraphExec)
{
	DRIVER_CALL(NEEDS_NO_CAPTURE);

	if (!object_is(hGraphExec, OBJECT_EXECUTABLE))
		return CUDA_ERROR_INVALID_VALUE;
	graph_free_nodes(hGraphExec->nodes);
	object_free(hGraphExec);
	return CUDA_SUCCESS;
}
