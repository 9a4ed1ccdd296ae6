#pragma once

#include "server/http/call.h"

namespace quire::server {

std::vector<Route> realtime_routes();

extern const Dialect kRealtime;

void get_realtime(const ExchangePtr& exchange);

}  // namespace quire::server
