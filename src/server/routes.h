#pragma once

#include "server/http/route.h"

namespace quire::server {

// Every route of every dialect.
namespace responses {
class ResponseStore;
}

Router make_router();
std::shared_ptr<responses::ResponseStore> make_response_store();

}  // namespace quire::server
