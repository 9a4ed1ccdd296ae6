#pragma once

#include <memory>

#include "server/http/route.h"

// What the App takes from the dialects, whose headers nothing else may include.
namespace quire::server {

namespace responses {
class ResponseStore;
}

// Every route of every dialect.
Router make_router();
std::shared_ptr<responses::ResponseStore> make_response_store();

}  // namespace quire::server
