#include <spdlog/spdlog.h>

#include <nlohmann/json.hpp>
#include <optional>

#include "cli/command.h"
#include "cli/io/server_client.h"
#include "runtime/memory/kv_budget.h"

namespace quire::cli {
namespace {

constexpr std::chrono::seconds kPoolTimeout{30};

std::string describe_pool(const nlohmann::json& pool) {
  const auto size = [](const nlohmann::json& object, const char* key) {
    return format_bytes(object.at(key).get<Bytes>());
  };
  std::string text = fmt::format(
      "budget  {}{}\nactive  {}\ncached  {}\n", pool.at("budget_bytes").is_null() ? "none" : size(pool, "budget_bytes"),
      pool.at("draining").get<bool>() ? " (draining: accepted requests still hold more)" : "",
      size(pool, "active_bytes"), size(pool, "cached_bytes"));
  for (const nlohmann::json& model : pool.at("models")) {
    text += fmt::format("  {}: {} active and {} cached, in blocks of {}\n", model.at("name").get<std::string>(),
                        size(model, "active_bytes"), size(model, "cached_bytes"), size(model, "block_bytes"));
  }
  return text;
}

class PoolCommand final : public Command {
 public:
  Guide guide() const override {
    return {.name = "pool",
            .summary = "Show or resize a running server's KV pool",
            .description =
                "A smaller budget drops cached prompts and binds new requests at once. Requests that were already "
                "accepted still finish.",
            .examples = {{"Show what the pool holds", "quire pool"}, {"Make it 512 MiB", "quire pool 512MiB"}}};
  }

  void declare(Options& options) override {
    const auto take_budget = [this](const std::string& text) {
      asked_ = runtime::parse_kv_budget(text);
      budget_ = text;
    };
    options.argument("SIZE", "The new KV budget: a SIZE, auto or none. Without it, the pool is only shown.",
                     {take_budget, {"auto", "none"}});
    options.flag("json", "Print the server's reply as it is.", json_);
    server_.declare(options);
  }

  int run() override {
    const std::string route = server_.url_of("/admin/pool");
    std::optional<std::string> body;
    if (budget_) body = nlohmann::json{{"kv_budget", *budget_}}.dump();
    const ServerReply reply = server_.call(route, body, kPoolTimeout);
    if (!reply.failure.empty()) {
      fail(Fault::unavailable, "cannot reach {}: {}. Is `quire serve` running there? --url gives its address", route,
           reply.failure);
    }
    try {
      const nlohmann::json answer = nlohmann::json::parse(reply.body);
      if (reply.status != 200) {
        reject("{} answered {}: {}", route, reply.status, answer.at("error").at("message").get<std::string>());
      }
      if (asked_.kind == runtime::KvBudget::Kind::fixed && answer.at("budget_bytes") < asked_.bytes) {
        spdlog::warn("the server's --memory-limit leaves less than {}", format_bytes(asked_.bytes));
      }
      fmt::print("{}", json_ ? reply.body + "\n" : describe_pool(answer));
    } catch (const nlohmann::json::exception&) {
      reject("{} answered {}, and not as quire does", route, reply.status);
    }
    return 0;
  }

 private:
  std::optional<std::string> budget_;
  runtime::KvBudget asked_;
  ServerClient server_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_pool_command() { return std::make_unique<PoolCommand>(); }

}  // namespace quire::cli
