#pragma once

#include "server/http/http.h"
#include "server/http/route.h"
#include "server/server_options.h"

// Who may use which route.
namespace quire::server {

// From `Authorization: Bearer`, or else from `x-api-key`. Empty when there is neither.
std::string key_in_headers(const RequestHead& head);

// Throws a 403 for a web page of another origin, or for a host name that may have been pointed at loopback by one, and
// a 401 for a missing or wrong key. Returns the tenant: the index of the key that was given, or 0 where none is needed.
int check_access(const RequestHead& head, Access access, const Dialect& dialect, const ServerOptions& options,
                 bool on_loopback);

bool is_preflight(const RequestHead& head);
// What a reply needs so that a listed origin may read it. Empty for any other.
Headers cors_headers(const RequestHead& head, const ServerOptions& options);

}  // namespace quire::server
