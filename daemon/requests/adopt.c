/* Adopt, which has a second reply for when the memory is returned. */
#include <stdlib.h>

#include "daemon/requests/handlers.h"
#include "daemon/store/adoption.h"

struct adopt_call {
	struct adoption adoption;
	struct call call, return_call;
};

static void on_adopted(struct adoption *adoption, struct tensor *tensor,
                       const struct error *failure)
{
	const struct call *call = &CONTAINER_OF(adoption, struct adopt_call, adoption)->call;
	struct error error;

	if (failure || call_reply_with_tensor(call, &(struct grant){ &tensor->object, NULL, true },
	                                      &error) < 0)
		call_fail(call, failure ? failure : &error);
}

static void on_returned(struct adoption *adoption, bool lender_is_there)
{
	struct adopt_call *adopt = CONTAINER_OF(adoption, struct adopt_call, adoption);

	if (lender_is_there)
		call_succeed(&adopt->return_call);
	free(adopt);
}

static int decode(const struct call *call, const Tcopy__Adopt *message, struct adoption *adoption,
                  struct error *error)
{
	*adoption = (struct adoption){
		.lender = call->session,
		.devices = &call->daemon->devices,
		.offset = message->offset,
		.loan = { .lender_mark = message->process, .lender_address = message->address },
		.done = on_adopted,
		.on_returned = on_returned,
	};
	if (!message->allocation)
		return error_set(error, ERROR_INVALID_ARGUMENT,
		                 "the allocation to adopt is missing");
	if (wire_to_layout(message->layout, &adoption->layout, error) < 0 ||
	    wire_to_export(message->allocation, FRAME_NO_FD, &adoption->export, error) < 0)
		return -1;
	return call_place(call, message->device, message->mode, &adoption->served,
	                  &adoption->ownership, error);
}

int request_adopt(const struct call *call, const Tcopy__Request *request, struct error *error)
{
	struct adopt_call *adopt = malloc(sizeof(*adopt));
	struct call return_call = *call;

	return_call.id = request->adopt->return_id;
	return_call.start_ns = 0;
	if (adopt)
		*adopt = (struct adopt_call){ .call = *call, .return_call = return_call };
	if ((adopt ? decode(call, request->adopt, &adopt->adoption, error)
	           : error_no_memory(error)) < 0 ||
	    adoption_start(&adopt->adoption, error) < 0) {
		free(adopt);
		call_fail(call, error);
		call_succeed(&return_call);
	}
	return 0;
}
