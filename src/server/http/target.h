#pragma once

#include <string_view>

#include "server/http/http.h"

namespace quire::server {

// Sets the head's path and query from the target of a request line, in origin or absolute form.
void read_target(std::string_view target, RequestHead& head);

}  // namespace quire::server
