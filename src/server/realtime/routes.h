#pragma once

#include "server/http/call.h"

namespace quire::server {

extern const Dialect kRealtime;

void get_realtime(const ExchangePtr& exchange);

}  // namespace quire::server
