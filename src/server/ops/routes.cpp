#include "server/ops/routes.h"

#include "server/openai/dialect.h"

namespace quire::server {

std::vector<Route> ops_routes() {
  return {
      {"GET", "/health", Access::open, Body::none, Queued::no, unprepared<get_health>, &kOpenAi},
      {"GET", "/ready", Access::open, Body::none, Queued::no, unprepared<get_ready>, &kOpenAi},
      {"GET", "/metrics", Access::open, Body::none, Queued::no, unprepared<get_metrics>, &kOpenAi},
      {"GET", "/admin/pool", Access::admin, Body::none, Queued::no, unprepared<get_pool>, &kOpenAi},
      {"PUT", "/admin/pool", Access::admin, Body::json, Queued::no, prepare_pool_resize, &kOpenAi},
      {"GET", "/admin/models", Access::admin, Body::none, Queued::no, unprepared<list_loadable_models>, &kOpenAi},
      {"PUT", "/admin/models/*", Access::admin, Body::json, Queued::no, prepare_model_load, &kOpenAi},
      {"DELETE", "/admin/models/*", Access::admin, Body::none, Queued::no, prepare_model_unload, &kOpenAi},
      {"GET", "/", Access::open, Body::none, Queued::no, unprepared<get_page>, &kOpenAi},
      {"GET", "/app/*", Access::open, Body::none, Queued::no, unprepared<get_page>, &kOpenAi},
  };
}

}  // namespace quire::server
