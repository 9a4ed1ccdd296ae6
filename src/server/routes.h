#pragma once

#include <string>
#include <string_view>

#include "server/http/call.h"

namespace quire::server {

// `open` routes need no key, answer while the models load, and run on the I/O thread, so they must be quick.
// The others run on a worker thread.
enum class Access { open, api, admin };
// Whether a request takes a place in the engine's queue once its body is whole, or gets a 429. Any other takes
// one only while it waits for memory.
enum class Queued { no, yes };

struct Route {
  std::string_view method;
  std::string_view path;  // a last '*' matches any rest
  Access access;
  Body body;
  Queued queue;
  Prepared (*prepare)(Call&);
};

// The route for a request. HEAD finds a GET route, and OPTIONS any. Null if there is none.
const Route* find_route(const RequestHead& head);
// The methods that the request's path has, as in an Allow header.
std::string allowed_methods(const RequestHead& head);
// A base URL that ends in a slash gives paths such as /v1//chat/completions. This spells the path of an API route as
// the route does, and leaves any other as it is, since a proxy may be guarding that one by its spelling.
std::string canonical_path(std::string path);

// These have nothing to prepare.
void get_health(const ExchangePtr& exchange);
void get_ready(const ExchangePtr& exchange);
void get_metrics(const ExchangePtr& exchange);
void get_pool(const ExchangePtr& exchange);
void list_models(const ExchangePtr& exchange);
void get_model(const ExchangePtr& exchange);
void get_realtime(const ExchangePtr& exchange);
void get_page(const ExchangePtr& exchange);

Prepared prepare_pool_resize(Call& call);
Prepared prepare_tokenize(Call& call);
Prepared prepare_detokenize(Call& call);
Prepared prepare_chat_completion(Call& call);
Prepared prepare_completion(Call& call);
Prepared prepare_transcription(Call& call);
Prepared prepare_translation(Call& call);
Prepared prepare_tts(Call& call);

}  // namespace quire::server
