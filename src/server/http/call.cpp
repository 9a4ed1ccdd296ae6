#include "server/http/call.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "runtime/service.h"

namespace quire::server {
namespace {

// A body's text, the parser's two buffers, the strings, the rendered prompt and its tokens.
constexpr Bytes kBytesPerJsonByte = 12;
// What merging takes beyond that, should the text be one word. A longer word is merged in parts.
constexpr Bytes kBytesPerWordByte = 20;
constexpr Bytes kLongestWord = kMiB;

}  // namespace

Json Call::json() {
  reserve(kBytesPerJsonByte * body_.size() + kBytesPerWordByte * std::min(body_.size(), kLongestWord));
  const std::string text = body_.text();
  reserve(measure_json(text));
  return parse_request_json(text);
}

const runtime::ServedModel& Call::model(std::string_view name, std::optional<runtime::ModelKind> kind) {
  const runtime::ListedModelPtr listed = service().find(name, kind);
  if (!use_ || use_->listed().index != listed->index) use_ = service().use(listed);
  const runtime::ServedModel* served = use_->try_begin();
  if (served == nullptr) await_model();
  return *served;
}

void Call::confirm_claim(Bytes cost) {
  if (!use_) return;
  runtime::KvClaim claim = claim_.value_or(use_->listed().widest_claim());
  claim.lease = cost;
  if (!use_->try_claim(claim)) await_model();
}

void Call::await_model() {
  awaits_model_ = true;
  must_wait_ = true;
  fail(Fault::busy, "the model is not ready for this request yet");
}

Bytes Call::room() const { return app_.ledger->largest_lease(Account::requests) - reserved_; }

void Call::reserve(Bytes bytes) {
  if (bytes > room()) {
    fail(Fault::too_large,
         "this request needs {} of memory beside its KV cache, and one request may have {}: send less, ask for fewer "
         "choices, or raise --memory-limit",
         format_bytes(reserved_ + bytes), format_bytes(reserved_ + room()));
  }
  reserved_ += bytes;
  peak_ = std::max(peak_, reserved_);
  if (reserved_ <= lease_.size() || lease_.try_resize(reserved_)) return;
  must_wait_ = true;
  fail(Fault::busy, "the memory for this request is not free yet");
}

Prepared json_answer(std::string json) {
  return {
      .start = [json = std::move(json)](const ExchangePtr& exchange) { exchange->reply("application/json", json); }};
}

}  // namespace quire::server
