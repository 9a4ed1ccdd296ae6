#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "server/http/http.h"

namespace quire::server {

class Call;
class Exchange;

// What the transport must know of one family of APIs.
struct Dialect {
  // The key that a request presents, or empty.
  std::string (*presented_key)(const RequestHead& head);
  std::string (*error_body)(const Error& error);
  // The error as the last thing in a stream: a whole server-sent event, or a WebSocket message.
  std::string (*error_event)(const Error& error);
  std::string_view websocket_protocol;  // accepted if the client offers it
  std::string_view id_header;           // under which its clients look for x-request-id, if not that
};

// `open` routes need no key, answer while the models load, and run on the I/O thread, so they must be quick.
// The others run on a worker thread.
enum class Access { open, api, admin };
enum class Body { none, json, form };
// Whether a request takes a place in the engine's queue once its body is whole, or gets a 429. Any other takes
// one only while it waits for memory.
enum class Queued { no, yes };

// A request that has been read and checked, and whose work has not begun.
struct Prepared {
  Bytes cost = 0;  // what its work holds of the ledger's `requests` account, until the reply ends
  // Called once, when the cost is leased. What it throws becomes the error reply.
  std::function<void(const std::shared_ptr<Exchange>&)> start;
};

// The `prepare` of a route that has nothing to read.
template <void (*Start)(const std::shared_ptr<Exchange>&)>
Prepared unprepared(Call& /*call*/) {
  return {.start = Start};
}

struct Route {
  std::string_view method;
  std::string_view path;  // a last '*' matches any rest
  Access access;
  Body body;
  Queued queue;
  // It must be repeatable: if Call::reserve() finds its memory taken, it is run again once that memory is free.
  Prepared (*prepare)(Call&);
  const Dialect* dialect;
};

struct Router {
  // HEAD finds a GET route, and OPTIONS any. Null if there is none.
  const Route* find(const RequestHead& head) const;
  // The methods that the request's path has, as in an Allow header.
  std::string allowed_methods(const RequestHead& head) const;
  // A base URL that ends in a slash gives paths such as /v1//chat/completions. This spells the path of an API route as
  // the route does, and leaves any other as it is, since a proxy may be guarding that one by its spelling.
  std::string canonical_path(std::string path) const;

  std::vector<Route> routes;
  const Dialect* fallback;  // for a request that no route takes
};

}  // namespace quire::server
