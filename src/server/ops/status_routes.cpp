#include "runtime/memory/kv_budget.h"
#include "runtime/service.h"
#include "server/app.h"
#include "server/body/fields.h"
#include "server/ops/routes.h"

namespace quire::server {
namespace {

void reply_status(Exchange& exchange, std::string_view status, int code) {
  exchange.reply("application/json", fmt::format(R"({{"status":{}}})", json_string(status)), code);
}

bool has_lost_its_device(const App& app) {
  return app.service != nullptr && app.service->engine().snapshot().failure.has_value();
}

Json device_report(const runtime::Service& service) {
  const std::optional<accel::DeviceUsage> device = service.device_usage();
  if (!device) return {};
  Json report;
  report["device"] = device->name;
  report["pool_bytes"] = device->pool_limit;
  report["used_bytes"] = device->pool_used;
  for (const auto& model : service.loaded()) report["models"][model->name] = model->device_bytes;
  return report;
}

template <typename Action>
auto as_budget_field(const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    if (status_of(error) != 400) throw;
    throw Error(Fault::invalid, fmt::format("'kv_budget' is refused: {}", error.what()), "kv_budget");
  }
}

}  // namespace

// A lost device does not come back without a restart, which is what a failed liveness probe brings.
void get_health(const ExchangePtr& exchange) {
  const bool failed = has_lost_its_device(exchange->app());
  reply_status(*exchange, failed ? "failed" : "ok", failed ? 503 : 200);
}

void get_ready(const ExchangePtr& exchange) {
  const App& app = exchange->app();
  if (app.phase == Phase::loading) return reply_status(*exchange, "loading", 503);
  if (app.phase != Phase::serving) return reply_status(*exchange, "draining", 503);
  if (has_lost_its_device(app)) return reply_status(*exchange, "failed", 503);
  reply_status(*exchange, "ready", 200);
}

void get_metrics(const ExchangePtr& exchange) {
  const App& app = exchange->app();
  exchange->reply("text/plain; version=0.0.4; charset=utf-8", app.metrics.render(app.service, app.connections));
}

void get_pool(const ExchangePtr& exchange) {
  const batch::Snapshot pool = exchange->service().engine().snapshot();
  Json body;
  body["budget_bytes"] = pool.budget ? Json(*pool.budget) : Json();
  body["active_bytes"] = pool.active_bytes;
  body["cached_bytes"] = pool.cached_bytes;
  body["draining"] = pool.draining;
  Json& models = body["models"] = Json::array();
  for (const batch::Snapshot::Model& model : pool.models) {
    Json& entry = models.emplace_back();
    entry["name"] = model.name;
    entry["block_bytes"] = model.block_bytes;
    entry["active_bytes"] = model.active_bytes;
    entry["cached_bytes"] = model.cached_bytes;
  }
  body["board"] = device_report(exchange->service());
  exchange->reply_json(body);
}

Prepared prepare_pool_resize(Call& call) {
  const Json body = call.json();
  const Fields fields(body);
  const Json& size = fields.required("kv_budget");
  const runtime::KvBudget budget = as_budget_field(
      [&] { return runtime::parse_kv_budget(size.is_string() ? size.get<std::string>() : to_text(size)); });
  return {.start = [budget](const ExchangePtr& exchange) {
    as_budget_field([&] { exchange->service().resize_pool(budget); });
    get_pool(exchange);
  }};
}

}  // namespace quire::server
