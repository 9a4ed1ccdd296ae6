#include "server/app.h"
#include "server/fields.h"
#include "server/routes.h"
#include "tasks/kv_budget.h"
#include "tasks/service.h"

namespace quire::server {
namespace {

void reply_status(Exchange& exchange, std::string_view status, int code) {
  exchange.reply("application/json", fmt::format(R"({{"status":{}}})", json_string(status)), code);
}

bool has_lost_its_device(const App& app) {
  return app.service != nullptr && app.service->engine().snapshot().failure.has_value();
}

Json board_report(const tasks::Service& service) {
  const std::optional<accel::BoardUsage> board = service.board_usage();
  if (!board) return {};
  Json report;
  report["device"] = board->device;
  report["pool_bytes"] = board->pool_limit;
  report["used_bytes"] = board->pool_used;
  for (const tasks::ServedModel& model : service.models()) report["models"][model.name] = model.board_bytes;
  return report;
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
  exchange->reply("text/plain; version=0.0.4; charset=utf-8",
                  app.metrics.render(app.service, {app.connections, app.allowance.used()}));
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
  body["board"] = board_report(exchange->service());
  exchange->reply_json(body);
}

void put_pool(const ExchangePtr& exchange) {
  const Json body = exchange->json();
  const Fields fields(body);
  const Json& budget = fields.required("kv_budget");
  try {
    exchange->service().resize_pool(
        tasks::parse_kv_budget(budget.is_string() ? budget.get<std::string>() : to_text(budget)));
  } catch (const Error& error) {
    if (status_of(error) != 400) throw;
    fields.refuse("kv_budget", fmt::format("is refused: {}", error.what()));
  }
  get_pool(exchange);
}

}  // namespace quire::server
