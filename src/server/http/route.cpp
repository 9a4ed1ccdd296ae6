#include "server/http/route.h"

#include <optional>

#include "server/http/access.h"

namespace quire::server {
namespace {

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

const Route* Router::find(const RequestHead& head) const {
  const std::string_view method = head.method == "HEAD" ? std::string_view("GET") : head.method;
  for (const Route& route : routes) {
    if (path_matches(route, head.path) && (route.method == method || is_preflight(head))) return &route;
  }
  return nullptr;
}

std::string Router::allowed_methods(const RequestHead& head) const {
  std::string methods;
  for (const Route& route : routes) {
    if (path_matches(route, head.path)) methods += fmt::format("{}{}", methods.empty() ? "" : ", ", route.method);
  }
  return methods;
}

std::string Router::canonical_path(std::string path) const {
  for (const Route& route : routes) {
    if (route.access != Access::api) continue;
    if (std::optional<std::string> spelling = respell(route, path)) return std::move(*spelling);
  }
  return path;
}

}  // namespace quire::server
