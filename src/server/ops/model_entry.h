#pragma once

#include <string_view>

#include "runtime/service.h"
#include "server/body/json.h"

namespace quire::server {

// A model as the API shows it, under its name or an alias.
Json model_entry(const runtime::Service& service, const runtime::ListedModelPtr& model, std::string_view id);

}  // namespace quire::server
