#pragma once

#include <map>
#include <string>

#include "server/generation.h"
#include "server/responses/input.h"
#include "server/responses/toolset.h"

namespace quire::server::responses {

struct ResponseForm {
  bool streams = false;
  bool reasons_in_summary = false;  // the client asked for a summary, and may show nothing else
  std::string settings;             // the members that repeat the request, as JSON without braces
  std::map<std::string, ClientTool> client_tools;
  ResponseStore* store = nullptr;  // null when the response is not to be kept
  ResponseInput input;             // only with a store
};

// Writes a response, or its stream of events, and stores it.
GenerationReply response_reply(ResponseForm form);

}  // namespace quire::server::responses
