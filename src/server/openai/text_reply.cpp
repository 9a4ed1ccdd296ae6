#include "server/openai/text_reply.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <ctime>
#include <mutex>

#include "runtime/service.h"
#include "server/app.h"
#include "text/utf8.h"

namespace quire::server {
namespace {

// The most that the engine, the choices' policies and the reply hold for a request, beside its KV blocks.
Bytes generation_bytes(const tasks::GenerationRequest& request, ReplyOptions options, Bytes longest_sequence,
                       int max_tokens) {
  constexpr Bytes kPerChoice = 2 * kKiB;
  constexpr Bytes kPerToken = 16;     // its id, in a few places
  constexpr Bytes kPerNewToken = 16;  // its text
  constexpr Bytes kPerMapEntry = 48;  // of a bias or a penalty's count
  const Bytes per_report =
      2 * sizeof(tasks::TokenReport) + 16 + request.top_logprobs.value_or(0) * sizeof(tasks::TokenChance);
  const tasks::Penalties& penalties = request.penalties;
  const bool counts_tokens = penalties.frequency != 0 || penalties.presence != 0 || penalties.repetition != 1;
  const bool keeps_reports = !options.stream && (request.top_logprobs || options.return_token_ids);
  const Bytes per_token = kPerToken + (counts_tokens ? kPerMapEntry : 0);

  Bytes per_choice = kPerChoice + kPerMapEntry * penalties.bias.size();
  for (const std::string& stop : request.stop) per_choice += 8 * stop.size();
  Bytes per_sample = 0;
  for (const Tokens& prompt : request.prompts) {
    const Bytes known = std::min<Bytes>(prompt.size(), longest_sequence);
    const Bytes fresh = std::min<Bytes>(max_tokens, longest_sequence - known);
    per_sample += per_choice + known * (per_token + (request.score_prompt ? per_report : 0)) +
                  fresh * (per_token + kPerNewToken + (keeps_reports ? per_report : 0));
  }
  return per_sample * request.samples + (request.grammar ? kGrammarBytes + request.grammar->grammar->rule_bytes() : 0);
}

// Turns the events of one request into its reply. A plain reply touches the connection only at its end. Events come on
// the engine's thread, which must not touch a spool, so all that it writes is posted.
class GenerationReply : public std::enable_shared_from_this<GenerationReply> {
 public:
  GenerationReply(ExchangePtr exchange, const runtime::ServedModel& model, const tasks::GenerationRequest& request,
                  ReplyOptions options, std::shared_ptr<ChoiceFormat> format)
      : exchange_(std::move(exchange)),
        model_(model.index),
        options_(options),
        format_(std::move(format)),
        samples_(request.samples),
        has_logprobs_(request.top_logprobs.has_value()),
        may_reason_(request.reply.reasoning.has_value()),
        choices_(request.prompts.size() * request.samples),
        unfinished_(choices_.size()) {
    for (const Tokens& prompt : request.prompts) usage_.prompt_tokens += std::ssize(prompt);
    const ChoiceFormat::Names names = format_->names();
    opening_ =
        fmt::format(R"({{"id":"{}","object":"{}","created":{},"model":{},"choices":[)", random_id(names.id_prefix),
                    options.stream ? names.chunk_object : names.object, std::time(nullptr), json_string(model.name));
  }

  // Once the engine has accepted the request. Its first event may come before the handler gets here.
  void open() {
    std::call_once(opened_, [this] {
      exchange_->count({.prompt_tokens = usage_.prompt_tokens});
      if (!options_.stream) return;
      exchange_->post([exchange = exchange_] { exchange->begin_events(); });
      open_choices();
    });
  }

  void take(tasks::GenerationEvent event) {
    if (event.finish == tasks::FinishReason::failed || event.finish == tasks::FinishReason::cancelled) {
      return fail(event.error.value_or(Error(Fault::unavailable, "the request was cancelled")));
    }
    open();
    account(event);
    if (event.finish) --unfinished_;
    if (options_.stream) {
      send_chunk(event);
    } else {
      keep(std::move(event));
    }
    if (unfinished_ > 0) return;
    if (options_.stream) return end_stream();
    const auto send = [self = shared_from_this()] { self->guarded([&] { self->send_whole(); }); };
    if (!has_logprobs_ && choices_.size() == 1) return exchange_->post(send);
    exchange_->service().post(send);  // it may be too long for the I/O thread to write
  }

  // Neither the engine nor a worker may see an exception.
  template <typename Step>
  void guarded(const Step& step) {
    try {
      step();
    } catch (const std::exception& error) {
      fail(as_error(error));
    }
  }

 private:
  struct Choice {
    tasks::GenerationEvent whole;  // in a plain reply
    std::optional<std::chrono::steady_clock::time_point> last_token;
    int cached_tokens = 0;
  };

  void fail(const Error& error) {
    exchange_->post([exchange = exchange_, error] { exchange->fail(error); });
  }

  void send_event(std::string data) {
    exchange_->post([exchange = exchange_, data = std::move(data)] { exchange->send_event(data); });
  }

  // The SDK takes choices in the order of their first chunks, and counts twice whatever those carry beside the role.
  void open_choices() {
    const std::string_view members = format_->opening_members();
    if (members.empty()) return;
    for (std::size_t index = 0; index < choices_.size(); ++index) {
      send_choice(fmt::format(R"({{"index":{},{}{},"finish_reason":null}})", index, members,
                              options_.return_token_ids ? R"(,"token_ids":[])" : ""));
    }
  }

  void account(const tasks::GenerationEvent& event) {
    Choice& choice = choices_.at(event.choice);
    choice.cached_tokens = std::max(choice.cached_tokens, event.cached_tokens);
    // A prompt counts once, however many samples it has.
    const bool ends_prompt = event.finish && event.choice % samples_ == 0;
    const Usage more{.cached_tokens = ends_prompt ? choice.cached_tokens : 0,
                     .generated_tokens = std::ssize(event.tokens)};
    usage_ += more;
    reasoning_tokens_ += event.reasoning_tokens;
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

  void keep(tasks::GenerationEvent event) {
    tasks::GenerationEvent& whole = choices_[event.choice].whole;
    whole.choice = event.choice;
    whole.finish = event.finish;
    whole.called_tools = event.called_tools;
    whole += event;
    if (!event.prompt.empty()) whole.prompt = std::move(event.prompt);
    if (has_logprobs_ || options_.return_token_ids) std::ranges::move(event.tokens, std::back_inserter(whole.tokens));
  }

  void write_choice(const tasks::GenerationEvent& event, ReplyText& out) {
    out << R"({"index":)" << event.choice << ",";
    format_->write(event, out);
    if (options_.return_token_ids) {
      out << R"(,"token_ids":)";
      out.array(event.tokens, [&](const tasks::TokenReport& report) { out << report.token; });
    }
    out << R"(,"finish_reason":)";
    if (event.finish == tasks::FinishReason::stop) {
      out.string(event.called_tools ? "tool_calls" : "stop");
    } else {
      out << (event.finish ? R"("length")" : "null");
    }
    out << "}";
  }

  void send_chunk(const tasks::GenerationEvent& event) {
    if (!event.has_output() && !event.finish && !has_logprobs_ && !options_.return_token_ids) return;
    ReplyText out;
    write_choice(event, out);
    send_choice(out.take());
  }

  void send_choice(const std::string& choice) {
    send_event(opening_ + choice + (options_.include_usage ? R"(],"usage":null})" : "]}"));
  }

  void end_stream() {
    if (options_.include_usage) send_event(opening_ + closing());
    exchange_->post([exchange = exchange_] {
      exchange->send_event("[DONE]");
      exchange->end();
    });
  }

  void send_whole() {
    exchange_->begin("application/json", Exchange::Delivery::whole);
    ReplyText out(exchange_.get());
    out << opening_;
    for (Choice& choice : choices_) {
      if (choice.whole.choice > 0) out << ",";
      write_choice(std::exchange(choice.whole, {}), out);
    }
    exchange_->write(out.take() + closing());
    exchange_->end();
  }

  std::string closing() const {
    const std::string details =
        may_reason_ ? fmt::format(R"(,"completion_tokens_details":{{"reasoning_tokens":{}}})", reasoning_tokens_) : "";
    return fmt::format(R"(],"usage":{{"prompt_tokens":{},"completion_tokens":{},"total_tokens":{},)"
                       R"("prompt_tokens_details":{{"cached_tokens":{}}}{}}}}})",
                       usage_.prompt_tokens, usage_.generated_tokens, usage_.prompt_tokens + usage_.generated_tokens,
                       usage_.cached_tokens, details);
  }

  const ExchangePtr exchange_;
  const int model_;
  const ReplyOptions options_;
  const std::shared_ptr<ChoiceFormat> format_;
  const int samples_;
  const bool has_logprobs_;
  const bool may_reason_;
  std::string opening_;  // of the reply or of each chunk, up to the first choice
  std::once_flag opened_;
  std::vector<Choice> choices_;
  std::size_t unfinished_;
  Usage usage_;
  std::int64_t reasoning_tokens_ = 0;
};

}  // namespace

ReplyText& ReplyText::operator<<(std::string_view json) {
  text_ += json;
  if (destination_ != nullptr && text_.size() >= 16 * kKiB) destination_->write(take());
  return *this;
}

ReplyText& ReplyText::logprob(std::optional<float> value) {
  if (!value) return *this << "null";
  // JSON has no infinity: OpenAI writes -9999. The point keeps a whole value a float in every client.
  return *this << to_text(Json(*value > -9999 ? static_cast<double>(*value) : -9999.0));
}

std::string token_name(const text::Tokenizer& tokenizer, Token token) {
  if (tokenizer.is_special(token)) return tokenizer.decode({&token, 1}, /*keep_special=*/true);
  const std::string_view bytes = tokenizer.bytes_of(token);
  if (text::is_valid_utf8(bytes)) return std::string(bytes);
  std::string name = "bytes:";
  for (const unsigned char byte : bytes) name += fmt::format("\\x{:02x}", byte);
  return name;
}

Prepared prepare_generation(const Call& call, const runtime::ServedModel& model, tasks::GenerationRequest request,
                            ReplyOptions options, std::shared_ptr<ChoiceFormat> format, Bytes format_bytes) {
  const int longest = call.engine_request().longest_sequence(model.index);
  tasks::check_generation(model, call.engine_request(), request);
  const auto cost = [&](int max_tokens) {
    return generation_bytes(request, options, longest, max_tokens) + format_bytes;
  };
  int ceiling = std::min(request.max_tokens.value_or(longest), longest);
  // A bisection for the longest reply that fits. If not even one token does, the request is refused for its cost.
  for (int fitting = std::min(ceiling, 1); fitting < ceiling;) {
    const int middle = fitting + (ceiling - fitting + 1) / 2;
    if (cost(middle) <= call.room()) {
      fitting = middle;
    } else {
      ceiling = middle - 1;
    }
  }
  const Bytes bytes = cost(ceiling);
  request.max_tokens = ceiling;

  auto start = [&model, request = std::move(request), options,
                format = std::move(format)](const ExchangePtr& exchange) mutable {
    const auto reply = std::make_shared<GenerationReply>(exchange, model, request, options, std::move(format));
    tasks::generate(model, *exchange->engine_request(), std::move(request),
                    [reply](tasks::GenerationEvent event) { reply->guarded([&] { reply->take(std::move(event)); }); });
    reply->open();
  };
  return {.cost = bytes, .start = std::move(start)};
}

}  // namespace quire::server
