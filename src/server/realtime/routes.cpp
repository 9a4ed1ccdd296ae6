#include "server/realtime/routes.h"

namespace quire::server {

std::vector<Route> realtime_routes() {
  return {
      {"GET", "/v1/realtime", Access::api, Body::none, Queued::no, unprepared<get_realtime>, &kRealtime},
  };
}

}  // namespace quire::server
