#include "server/routes.h"

#include <optional>

#include "server/http/access.h"

namespace quire::server {
namespace {

template <void (*Start)(const ExchangePtr&)>
Prepared unprepared(Call& /*call*/) {
  return {.start = Start};
}

constexpr Route kRoutes[] = {
    {"GET", "/health", Access::open, Body::none, Queued::no, unprepared<get_health>},
    {"GET", "/ready", Access::open, Body::none, Queued::no, unprepared<get_ready>},
    {"GET", "/metrics", Access::open, Body::none, Queued::no, unprepared<get_metrics>},
    {"GET", "/admin/pool", Access::admin, Body::none, Queued::no, unprepared<get_pool>},
    {"PUT", "/admin/pool", Access::admin, Body::json, Queued::no, prepare_pool_resize},
    {"GET", "/v1/models", Access::api, Body::none, Queued::no, unprepared<list_models>},
    {"GET", "/v1/models/*", Access::api, Body::none, Queued::no, unprepared<get_model>},
    {"POST", "/tokenize", Access::api, Body::json, Queued::no, prepare_tokenize},
    {"POST", "/detokenize", Access::api, Body::json, Queued::no, prepare_detokenize},
    {"POST", "/v1/chat/completions", Access::api, Body::json, Queued::yes, prepare_chat_completion},
    {"POST", "/v1/completions", Access::api, Body::json, Queued::yes, prepare_completion},
    {"POST", "/v1/audio/transcriptions", Access::api, Body::form, Queued::yes, prepare_transcription},
    {"POST", "/v1/audio/translations", Access::api, Body::form, Queued::yes, prepare_translation},
    {"POST", "/v1/audio/speech", Access::api, Body::json, Queued::no, prepare_tts},
    {"GET", "/v1/realtime", Access::api, Body::none, Queued::no, unprepared<get_realtime>},
    {"GET", "/", Access::open, Body::none, Queued::no, unprepared<get_page>},
    {"GET", "/app/*", Access::open, Body::none, Queued::no, unprepared<get_page>},
};

bool path_matches(const Route& route, std::string_view path) {
  if (route.path.ends_with('*')) return path.starts_with(route.path.substr(0, route.path.size() - 1));
  if (path.size() > 1 && path.ends_with('/')) path.remove_suffix(1);
  return path == route.path;
}

// The route's path, if `path` differs only by repeated slashes. What a '*' matches is kept, as a model's id may start
// with a slash.
std::optional<std::string> respell(const Route& route, std::string_view path) {
  std::string_view wanted = route.path;
  for (; !wanted.empty() && wanted != "*"; wanted.remove_prefix(1)) {
    if (!path.starts_with(wanted.front())) return std::nullopt;
    path.remove_prefix(1);
    while (wanted.front() == '/' && wanted != "/*" && path.starts_with('/')) path.remove_prefix(1);
  }
  if (wanted == "*") return std::string(route.path.substr(0, route.path.size() - 1)).append(path);
  if (path.find_first_not_of('/') != std::string_view::npos) return std::nullopt;
  return std::string(route.path);
}

}  // namespace

const Route* find_route(const RequestHead& head) {
  const std::string_view method = head.method == "HEAD" ? std::string_view("GET") : head.method;
  for (const Route& route : kRoutes) {
    if (path_matches(route, head.path) && (route.method == method || is_preflight(head))) return &route;
  }
  return nullptr;
}

std::string allowed_methods(const RequestHead& head) {
  std::string methods;
  for (const Route& route : kRoutes) {
    if (path_matches(route, head.path)) methods += fmt::format("{}{}", methods.empty() ? "" : ", ", route.method);
  }
  return methods;
}

std::string canonical_path(std::string path) {
  for (const Route& route : kRoutes) {
    if (route.access != Access::api) continue;
    if (std::optional<std::string> spelling = respell(route, path)) return std::move(*spelling);
  }
  return path;
}

}  // namespace quire::server
