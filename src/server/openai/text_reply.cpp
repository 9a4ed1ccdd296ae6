#include "server/openai/text_reply.h"

#include <algorithm>
#include <ctime>

#include "runtime/service.h"
#include "server/http/random_id.h"
#include "text/utf8.h"

namespace quire::server {
namespace {

// A stream of chunks, or one body. The latter touches the connection only at its end.
class CompletionWriter final : public GenerationWriter, public std::enable_shared_from_this<CompletionWriter> {
 public:
  CompletionWriter(ExchangePtr exchange, const runtime::TextModel& model, const tasks::GenerationRequest& request,
                   ReplyOptions options, std::shared_ptr<ChoiceFormat> format)
      : exchange_(std::move(exchange)),
        options_(options),
        format_(std::move(format)),
        has_logprobs_(request.top_logprobs.has_value()),
        may_reason_(request.reply.reasoning.has_value()),
        choices_(request.prompts.size() * request.samples) {
    const ChoiceFormat::Names names = format_->names();
    opening_ =
        fmt::format(R"({{"id":"{}","object":"{}","created":{},"model":{},"choices":[)", random_id(names.id_prefix),
                    options.stream ? names.chunk_object : names.object, std::time(nullptr), json_string(model.name));
  }

  void open() override {
    if (!options_.stream) return;
    exchange_->post([exchange = exchange_] { exchange->begin_events(); });
    open_choices();
  }

  void take(tasks::GenerationEvent event) override {
    reasoning_tokens_ += event.reasoning_tokens;
    if (options_.stream) {
      send_chunk(event);
    } else {
      keep(std::move(event));
    }
  }

  void close(const Usage& usage) override {
    usage_ = usage;
    const auto send = [self = shared_from_this()] { self->send_whole(); };
    if (options_.stream) {
      end_stream();
    } else if (has_logprobs_ || choices_.size() > 1) {
      exchange_->service().post(send);  // it may be too long for the I/O thread to write
    } else {
      exchange_->post(send);
    }
  }

 private:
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

  void keep(tasks::GenerationEvent event) {
    tasks::GenerationEvent& whole = choices_[event.choice];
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
      out.array(event.tokens, [&](const sampling::TokenReport& report) { out << report.token; });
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

  // A worker must not see an exception.
  void send_whole() try {
    exchange_->begin("application/json", Exchange::Delivery::whole);
    ReplyText out(exchange_.get());
    out << opening_;
    for (tasks::GenerationEvent& choice : choices_) {
      if (choice.choice > 0) out << ",";
      write_choice(std::exchange(choice, {}), out);
    }
    exchange_->write(out.take() + closing());
    exchange_->end();
  } catch (const std::exception& error) {
    exchange_->post([exchange = exchange_, failure = as_error(error)] { exchange->fail(failure); });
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
  const ReplyOptions options_;
  const std::shared_ptr<ChoiceFormat> format_;
  const bool has_logprobs_;
  const bool may_reason_;
  std::string opening_;                          // of the reply or of each chunk, up to the first choice
  std::vector<tasks::GenerationEvent> choices_;  // in a plain reply, all of each so far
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

GenerationReply completion_reply(const runtime::TextModel& model, const tasks::GenerationRequest& request,
                                 ReplyOptions options, std::shared_ptr<ChoiceFormat> format, Bytes format_bytes) {
  const auto make_writer = [&model, options, format = std::move(format)](const ExchangePtr& exchange,
                                                                         const tasks::GenerationRequest& started) {
    return std::make_shared<CompletionWriter>(exchange, model, started, options, format);
  };
  return {.make_writer = make_writer,
          .keeps_reports = !options.stream && (request.top_logprobs || options.return_token_ids),
          .other_bytes = format_bytes};
}

}  // namespace quire::server
