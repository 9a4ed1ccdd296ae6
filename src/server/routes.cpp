#include "server/routes.h"

#include "server/anthropic/routes.h"
#include "server/openai/dialect.h"
#include "server/openai/routes.h"
#include "server/ops/routes.h"
#include "server/realtime/routes.h"
#include "server/responses/routes.h"
#include "server/responses/store.h"

namespace quire::server {

Router make_router() {
  Router router{.fallback = &kOpenAi};
  for (const std::vector<Route>& room :
       {ops_routes(), openai_routes(), responses_routes(), anthropic_routes(), realtime_routes()})
    router.routes.insert(router.routes.end(), room.begin(), room.end());
  return router;
}

std::shared_ptr<responses::ResponseStore> make_response_store() { return std::make_shared<responses::ResponseStore>(); }

}  // namespace quire::server
