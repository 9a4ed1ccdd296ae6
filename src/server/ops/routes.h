#pragma once

#include "server/http/call.h"

namespace quire::server {

std::vector<Route> ops_routes();

void get_health(const ExchangePtr& exchange);
void get_ready(const ExchangePtr& exchange);
void get_metrics(const ExchangePtr& exchange);
void get_pool(const ExchangePtr& exchange);
void list_loadable_models(const ExchangePtr& exchange);
void get_page(const ExchangePtr& exchange);

Prepared prepare_pool_resize(Call& call);
Prepared prepare_model_load(Call& call);
Prepared prepare_model_unload(Call& call);

}  // namespace quire::server
