#include <curl/curl.h>
#include <spdlog/spdlog.h>

#include <nlohmann/json.hpp>
#include <optional>

#include "base/ascii.h"
#include "cli/command.h"
#include "runtime/memory/kv_budget.h"
#include "server/server_options.h"

namespace quire::cli {
namespace {

constexpr long kPoolTimeoutSeconds = 30;
constexpr std::size_t kMaxPoolReplyBytes = kMiB;

struct PoolReply {
  long status = 0;
  std::string body;
};

std::size_t append_to_reply(char* data, std::size_t /*size*/, std::size_t count, void* reply) {
  std::string& body = static_cast<PoolReply*>(reply)->body;
  return body.append(data, count).size() <= kMaxPoolReplyBytes ? count : 0;
}

// A PUT with a body, else a GET.
PoolReply call_pool_route(const std::string& url, const std::string& key, const std::optional<std::string>& body) {
  const std::unique_ptr<CURL, void (*)(CURL*)> handle(curl_easy_init(), curl_easy_cleanup);
  const std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers(
      curl_slist_append(nullptr, "Content-Type: application/json"), curl_slist_free_all);
  CURL* curl = handle.get();
  PoolReply reply;
  curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl, CURLOPT_PROXY, "");  // a proxy that is set for downloads must not see the key
  curl_easy_setopt(curl, CURLOPT_TIMEOUT, kPoolTimeoutSeconds);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, append_to_reply);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &reply);
  if (!key.empty()) {
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, key.c_str());
  }
  if (body) {
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, "PUT");
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers.get());
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body->c_str());
  }
  if (const CURLcode code = curl_easy_perform(curl); code != CURLE_OK) {
    fail(Fault::unavailable, "cannot reach {}: {}. Is `quire serve` running there? --url gives its address", url,
         curl_easy_strerror(code));
  }
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &reply.status);
  return reply;
}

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
  void declare(Options& options) override {
    options.argument("SIZE", "The new KV budget: a size, auto or none. Without it the pool is only shown",
                     [this](const std::string& text) {
                       asked_ = runtime::parse_kv_budget(text);
                       budget_ = text;
                     });
    options.value("url", "URL", "The running server (default: its --host and --port)", text_into(url_));
    options.value("host", "ADDRESS", "The server's --host (default 127.0.0.1)", text_into(server_.host));
    options.value("port", "N", "The server's --port (default 8080)", integer_into(server_.port, 0, 65535));
    // A script may pass an empty key for a server that has none.
    Option& keys = options.keys("admin-key", "The server's --admin-key; several are tried in turn", server_.admin_keys);
    keys.set = [add = keys.set](const std::string& text) {
      if (!trim(text).empty()) add(text);
    };
    options.flag("json", "Print the server's reply as it is", json_);
  }

  int run() override {
    const bool ipv6 = server_.host.find(':') != std::string::npos;
    if (url_.empty()) url_ = fmt::format("http://{}:{}", ipv6 ? "[" + server_.host + "]" : server_.host, server_.port);
    while (url_.ends_with('/')) url_.pop_back();
    if (url_.ends_with("/v1")) url_.resize(url_.size() - 3);  // as the SDKs' base URL has it
    const std::string route = url_ + "/admin/pool";
    std::optional<std::string> body;
    if (budget_) body = nlohmann::json{{"kv_budget", *budget_}}.dump();
    if (server_.admin_keys.empty()) server_.admin_keys.emplace_back();
    PoolReply reply;
    for (const std::string& key : server_.admin_keys) {
      reply = call_pool_route(route, key, body);
      if (reply.status != 401) break;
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
  std::string url_;
  server::ServerOptions server_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_pool_command() { return std::make_unique<PoolCommand>(); }

}  // namespace quire::cli
