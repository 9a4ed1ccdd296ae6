#pragma once

#include <vector>

#include "server/http/route.h"

namespace quire::server {

std::vector<Route> realtime_routes();

}  // namespace quire::server
