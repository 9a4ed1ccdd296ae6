#pragma once

#include "server/http/call.h"
#include "server/responses/store.h"

namespace quire::server::responses {

Prepared prepare_response(Call& call, ResponseStore& store);
// The count of tokens in the prompt that the same request would have.
Prepared prepare_input_tokens(Call& call, const ResponseStore& store);

}  // namespace quire::server::responses
