#pragma once

#include "server/http/route.h"

namespace quire::server {

// Every route of every dialect.
Router make_router();

}  // namespace quire::server
