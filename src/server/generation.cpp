#include "server/generation.h"

#include <algorithm>
#include <chrono>
#include <mutex>

#include "server/app.h"

namespace quire::server {
namespace {

// The most that the engine, the choices' policies and the reply hold for a request, beside its KV blocks.
Bytes generation_bytes(const tasks::GenerationRequest& request, const GenerationReply& reply, Bytes longest_sequence,
                       int max_tokens) {
  constexpr Bytes kPerChoice = 2 * kKiB;
  constexpr Bytes kPerToken = 16;     // its id, in a few places
  constexpr Bytes kPerNewToken = 16;  // its text
  constexpr Bytes kPerMapEntry = 48;  // of a bias or a penalty's count
  constexpr Bytes kPerAllocation = 16;
  constexpr Bytes kPerStopByte = 8;  // the string, and its matcher's table
  const Bytes per_report = 2 * sizeof(sampling::TokenReport) + kPerAllocation +
                           request.top_logprobs.value_or(0) * sizeof(sampling::TokenLogprob);
  const sampling::Penalties& penalties = request.penalties;
  const Bytes per_token = kPerToken + (penalties.counts_tokens() ? kPerMapEntry : 0);

  Bytes per_choice = kPerChoice + kPerMapEntry * penalties.bias.size();
  for (const std::string& stop : request.stop) per_choice += kPerStopByte * stop.size();
  Bytes per_sample = 0;
  for (const Tokens& prompt : request.prompts) {
    const Bytes known = std::min<Bytes>(prompt.size(), longest_sequence);
    const Bytes fresh = std::min<Bytes>(max_tokens, longest_sequence - known);
    per_sample +=
        per_choice + known * (per_token + (request.score_prompt ? per_report : 0)) +
        fresh * (per_token + kPerNewToken + reply.other_bytes_per_token + (reply.keeps_reports ? per_report : 0));
  }
  return per_sample * request.samples + (request.grammar ? kGrammarBytes + request.grammar->grammar->rule_bytes() : 0);
}

// Counts the events of one request, and passes them on to its writer.
class GenerationTracker {
 public:
  GenerationTracker(ExchangePtr exchange, int model, const tasks::GenerationRequest& request,
                    std::shared_ptr<GenerationWriter> writer)
      : exchange_(std::move(exchange)),
        model_(model),
        writer_(std::move(writer)),
        samples_(request.samples),
        choices_(request.prompts.size() * request.samples),
        unfinished_(choices_.size()) {
    for (const Tokens& prompt : request.prompts) usage_.prompt_tokens += std::ssize(prompt);
  }

  // The first event may come before the route's `start` gets here.
  void open() {
    std::call_once(opened_, [this] {
      exchange_->count({.prompt_tokens = usage_.prompt_tokens});
      writer_->open();
    });
  }

  // The engine must not see an exception.
  void take(tasks::GenerationEvent event) try {
    if (event.finish == tasks::FinishReason::failed || event.finish == tasks::FinishReason::cancelled) {
      return fail(event.error.value_or(Error(Fault::unavailable, "the request was cancelled")));
    }
    open();
    account(event);
    if (event.finish) --unfinished_;
    writer_->take(std::move(event));
    if (unfinished_ == 0) writer_->close(usage_);
  } catch (const std::exception& error) {
    fail(as_error(error));
  }

 private:
  struct Choice {
    std::optional<std::chrono::steady_clock::time_point> last_token;
    int cached_tokens = 0;
  };

  void fail(const Error& error) {
    writer_->fail(error);
    exchange_->post([exchange = exchange_, error] { exchange->fail(error); });
  }

  void account(const tasks::GenerationEvent& event) {
    Choice& choice = choices_.at(event.choice);
    choice.cached_tokens = std::max(choice.cached_tokens, event.cached_tokens);
    // A prompt counts once, however many samples it has.
    const bool ends_prompt = event.finish && event.choice % samples_ == 0;
    const Usage more{.cached_tokens = ends_prompt ? choice.cached_tokens : 0,
                     .generated_tokens = std::ssize(event.tokens)};
    usage_ += more;
    exchange_->count(more);
    if (event.tokens.empty()) return;
    const auto now = std::chrono::steady_clock::now();
    if (choice.last_token) {
      exchange_->app().metrics.observe(model_, Metrics::Timing::between_tokens, now - *choice.last_token);
    } else {
      exchange_->mark_output();
    }
    choice.last_token = now;
  }

  const ExchangePtr exchange_;
  const int model_;
  const std::shared_ptr<GenerationWriter> writer_;
  const int samples_;
  std::once_flag opened_;
  std::vector<Choice> choices_;
  std::size_t unfinished_;
  Usage usage_;
};

// The largest count of tokens, up to `ceiling`, for which `fits` holds. It is not below 1, which may not fit.
int most_that_fit(int ceiling, const std::function<bool(int)>& fits) {
  if (fits(ceiling)) return ceiling;
  int fitting = std::min(ceiling, 1);
  while (fitting < ceiling) {
    const int middle = fitting + (ceiling - fitting + 1) / 2;
    if (fits(middle)) {
      fitting = middle;
    } else {
      ceiling = middle - 1;
    }
  }
  return fitting;
}

}  // namespace

Prepared prepare_generation(Call& call, const runtime::TextModel& model, tasks::GenerationRequest request,
                            GenerationReply reply) {
  const int longest = call.engine_request().longest_sequence(model.index);
  tasks::check_generation(model, call.engine_request(), request);
  const auto cost = [&](int max_tokens) {
    return generation_bytes(request, reply, longest, max_tokens) + reply.other_bytes;
  };
  // If not even one token fits, the request is refused for its cost.
  const int max_tokens = most_that_fit(std::min(request.max_tokens.value_or(longest), longest),
                                       [&](int tokens) { return cost(tokens) <= call.room(); });
  const Bytes bytes = cost(max_tokens);
  request.max_tokens = max_tokens;
  const auto longest_prompt = std::ranges::max_element(request.prompts, {}, &Tokens::size);
  call.claim_kv(static_cast<int>(longest_prompt->size()), max_tokens);

  auto start = [&model, request = std::move(request), reply = std::move(reply)](const ExchangePtr& exchange) mutable {
    const auto tracker =
        std::make_shared<GenerationTracker>(exchange, model.index, request, reply.make_writer(exchange, request));
    tasks::generate(model, *exchange->engine_request(), std::move(request),
                    [tracker](tasks::GenerationEvent event) { tracker->take(std::move(event)); });
    tracker->open();
  };
  return {.cost = bytes, .start = std::move(start)};
}

}  // namespace quire::server
