#pragma once

#include "server/http/route.h"

namespace quire::server::anthropic {

extern const Dialect kDialect;

}  // namespace quire::server::anthropic
