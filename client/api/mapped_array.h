/* Turns an array that is a tensor's mapped memory back into a view of that tensor. */
#pragma once

#include "client/copy/pair.h"

/*
 * If the @array lies in a mapping of a tensor of @client's daemon, has its values and a layout that
 * a tensor can have, gives @client a handle on those elements.
 */
bool mapped_array_recognise(tcopy_client *client, const struct end *array, tcopy_tensor *tensor);
