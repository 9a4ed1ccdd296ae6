#pragma once

#include <span>
#include <string_view>

#include "server/exchange.h"

namespace quire::server {

// `open` routes need no key, answer while the models load, and run on the I/O thread, so they must be quick.
// The others run on a worker thread.
enum class Access { open, api, admin };
enum class Body { none, json, form };
// Whether a request takes a place in the engine's queue once its body is whole, or gets a 429.
enum class Queue { no, yes };

struct Route {
  std::string_view method;
  std::string_view path;  // a last '*' matches any rest
  Access access;
  Body body;
  Queue queue;
  void (*handler)(const ExchangePtr&);
};

std::span<const Route> routes();

void get_health(const ExchangePtr& exchange);
void get_ready(const ExchangePtr& exchange);
void get_metrics(const ExchangePtr& exchange);
void get_pool(const ExchangePtr& exchange);
void put_pool(const ExchangePtr& exchange);

void list_models(const ExchangePtr& exchange);
void get_model(const ExchangePtr& exchange);
void post_tokenize(const ExchangePtr& exchange);
void post_detokenize(const ExchangePtr& exchange);
void post_chat_completion(const ExchangePtr& exchange);
void post_completion(const ExchangePtr& exchange);
void post_transcription(const ExchangePtr& exchange);
void post_translation(const ExchangePtr& exchange);

void post_speech(const ExchangePtr& exchange);
void get_realtime(const ExchangePtr& exchange);
void get_page(const ExchangePtr& exchange);

}  // namespace quire::server
