#include "server/responses/response_writer.h"

#include <algorithm>
#include <ctime>

#include "server/app.h"
#include "server/chat/block_writer.h"
#include "server/chat/chat_request.h"
#include "server/chat/tools.h"
#include "server/http/error_message.h"
#include "server/http/random_id.h"

namespace quire::server::responses {
namespace {

// The names under which one kind of output item streams.
struct OutputForm {
  const char* item_type;
  const char* id_prefix;
  const char* text_event;  // before ".delta" and ".done"
  const char* text_key;    // in its part, or else in the item, and in the event ".done"
  // Only for the items whose text is in a part.
  const char* part_type = nullptr;
  const char* list_key = "content";
  const char* part_event = "response.content_part";  // before ".added" and ".done"
  const char* index_key = "content_index";
};

constexpr OutputForm kMessageForm{"message", "msg_", "response.output_text", "text", "output_text"};
constexpr OutputForm kReasoningForm{"reasoning", "rs_", "response.reasoning_text", "text", "reasoning_text"};
constexpr OutputForm kSummaryForm{"reasoning",    "rs_",     "response.reasoning_summary_text", "text",
                                  "summary_text", "summary", "response.reasoning_summary_part", "summary_index"};
constexpr OutputForm kFunctionForm{"function_call", "fc_", "response.function_call_arguments", "arguments"};
constexpr OutputForm kCustomForm{"custom_tool_call", "ctc_", "response.custom_tool_call_input", "input"};

// Empty for a call that was cut short.
std::optional<std::string> custom_input_of(const std::string& arguments) {
  const Json parsed = parse_arguments(arguments);
  const auto input = parsed.find(kCustomInputKey);
  if (input == parsed.end() || !input->is_string()) return std::nullopt;
  return input->get<std::string>();
}

HistoryItem::Kind history_kind(ReplyBlock::Kind kind) {
  if (kind == ReplyBlock::Kind::call) return HistoryItem::Kind::call;
  return kind == ReplyBlock::Kind::text ? HistoryItem::Kind::assistant : HistoryItem::Kind::reasoning;
}

Json describe_usage(const ReplyEnd& end) {
  return {{"input_tokens", end.usage.prompt_tokens},
          {"input_tokens_details", {{"cached_tokens", end.usage.cached_tokens}, {"cache_write_tokens", 0}}},
          {"output_tokens", end.usage.generated_tokens},
          {"output_tokens_details", {{"reasoning_tokens", end.reasoning_tokens}}},
          {"total_tokens", end.usage.prompt_tokens + end.usage.generated_tokens}};
}

// The keys have equal parts of a quarter of the account.
Bytes share_of_store(const App& app) {
  return app.ledger->capacity(Account::clients) / 4 / std::max<std::size_t>(app.options.api_keys.size(), 1);
}

class ResponseWriter final : public BlockWriter {
 public:
  ResponseWriter(ExchangePtr exchange, ResponseForm form)
      : BlockWriter(std::move(exchange), form.streams), form_(std::move(form)) {}

 private:
  void begin_reply() override {
    if (!streams()) return;
    const std::string response = describe_response({{"status", "in_progress"}});
    send_response("response.created", response);
    send_response("response.in_progress", response);
  }

  void begin_block(const ReplyBlock& block) override {
    output_form_ = &form_of(block);
    item_id_ = random_id(output_form_->id_prefix);
    item_ = {{"id", item_id_}, {"type", output_form_->item_type}, {"status", "in_progress"}};
    if (block.kind == ReplyBlock::Kind::call) {
      const ClientTool& tool = form_.client_tools.at(block.name);
      item_.update({{"call_id", random_id("call_")}, {"name", tool.name}, {output_form_->text_key, ""}});
      if (!tool.name_space.empty()) item_["namespace"] = tool.name_space;
    } else {
      item_.update(block.kind == ReplyBlock::Kind::text ? Json{{"role", "assistant"}}
                                                        : Json{{"summary", Json::array()}});
      item_[output_form_->list_key] = Json::array();
    }
    send_item("response.output_item.added");
    if (output_form_->part_type != nullptr) send_part(".added", describe_part(""));
  }

  // A custom tool's text is inside the JSON that the model writes, so it is sent when that is whole.
  void extend_block(const ReplyBlock& /*block*/, const std::string& piece) override {
    if (output_form_ != &kCustomForm) send_text(".delta", "delta", piece);
  }

  void end_block(ReplyBlock block, bool is_whole) override {
    std::string text = block.text;
    if (output_form_ == &kCustomForm) {
      const std::optional<std::string> input = custom_input_of(block.text);
      is_whole = is_whole && input;
      text = input.value_or("");
      send_text(".delta", "delta", text);
    }
    send_text(".done", output_form_->text_key, text);
    if (output_form_->part_type != nullptr) {
      const Json part = describe_part(text);
      send_part(".done", part);
      item_[output_form_->list_key].push_back(part);
    } else {
      item_[output_form_->text_key] = text;
    }
    item_["status"] = is_whole ? "completed" : "incomplete";
    send_item("response.output_item.done");
    output_.append(output_ids_.empty() ? "" : ",").append(to_text(item_));
    output_ids_.push_back(item_id_);
    form_.input.history.push_back(
        {history_kind(block.kind), std::move(block.text), item_.value("call_id", ""), std::move(block.name)});
  }

  void end_reply(const ReplyEnd& end) override {
    // Clients expect a finished response to have an answer, even an empty one.
    const bool has_answer = !output_ids_.empty() && form_.input.history.back().kind != HistoryItem::Kind::reasoning;
    if (end.is_whole && !has_answer) {
      begin_block({ReplyBlock::Kind::text});
      end_block({ReplyBlock::Kind::text}, /*is_whole=*/true);
    }
    Json state{{"status", end.is_whole ? "completed" : "incomplete"}, {"usage", describe_usage(end)}};
    if (end.is_whole) {
      state["completed_at"] = std::time(nullptr);
    } else {
      state["incomplete_details"]["reason"] = "max_output_tokens";
    }
    // Before the client hears of the end, since it may go on from this response at once.
    state["store"] = form_.store != nullptr && keep(describe_response(state));
    const std::string response = describe_response(state);
    if (streams()) {
      send_response(end.is_whole ? "response.completed" : "response.incomplete", response);
    } else {
      exchange().reply("application/json", response);
    }
  }

  void break_off(const Error& error) override {
    const Json failure{{"code", status_of(error) >= 500 ? "server_error" : "invalid_prompt"},
                       {"message", public_message(error)}};
    send_response("response.failed", describe_response({{"status", "failed"}, {"error", failure}, {"store", false}}));
  }

  bool keep(std::string body) {
    const App& app = exchange().app();
    FinishedResponse finished{id_, std::move(body), std::move(form_.input.history), output_ids_,
                              std::move(form_.input.referenced)};
    return form_.store->keep(exchange().tenant(), std::move(finished), share_of_store(app), app.ledger);
  }

  const OutputForm& form_of(const ReplyBlock& block) const {
    if (block.kind == ReplyBlock::Kind::text) return kMessageForm;
    if (block.kind == ReplyBlock::Kind::reasoning) return form_.reasons_in_summary ? kSummaryForm : kReasoningForm;
    return form_.client_tools.at(block.name).is_custom ? kCustomForm : kFunctionForm;
  }

  Json describe_part(const std::string& text) const {
    Json part{{"type", output_form_->part_type}, {"text", text}};
    if (output_form_ == &kMessageForm) part.update({{"annotations", Json::array()}, {"logprobs", Json::array()}});
    return part;
  }

  // `state` has the status, and whatever else differs from a response that has just begun.
  std::string describe_response(const Json& state) const {
    Json response{{"id", id_},
                  {"object", "response"},
                  {"created_at", created_at_},
                  {"error", nullptr},
                  {"incomplete_details", nullptr},
                  {"usage", nullptr},
                  {"store", form_.store != nullptr}};
    response.update(state);
    return fmt::format(R"({{{},"output":[{}],{}}})", members_of(response), output_, form_.settings);
  }

  void send(std::string_view type, std::string_view members) {
    if (!streams()) return;
    write_event(type, fmt::format(R"("sequence_number":{},{})", sent_events_, members));
    ++sent_events_;
  }

  void send_response(std::string_view type, const std::string& response) { send(type, R"("response":)" + response); }

  void send_item(std::string_view type) {
    send(type, fmt::format(R"("output_index":{},"item":{})", output_ids_.size(), to_text(item_)));
  }

  // The members that say where in the output an event's text belongs.
  std::string place() const {
    const std::string item = fmt::format(R"("item_id":"{}","output_index":{})", item_id_, output_ids_.size());
    return output_form_->part_type == nullptr ? item : fmt::format(R"({},"{}":0)", item, output_form_->index_key);
  }

  void send_part(const char* ending, const Json& part) {
    send(std::string(output_form_->part_event) + ending, fmt::format(R"({},"part":{})", place(), to_text(part)));
  }

  void send_text(const char* ending, const char* key, const std::string& text) {
    send(std::string(output_form_->text_event) + ending,
         fmt::format(R"({},"{}":{}{})", place(), key, json_string(text),
                     output_form_ == &kMessageForm ? R"(,"logprobs":[])" : ""));
  }

  ResponseForm form_;
  const std::string id_ = random_id("resp_");
  const std::time_t created_at_ = std::time(nullptr);
  std::int64_t sent_events_ = 0;
  // The items that have ended, as JSON without brackets, and their ids.
  std::string output_;
  std::vector<std::string> output_ids_;
  // The item that is open.
  const OutputForm* output_form_ = nullptr;
  std::string item_id_;
  Json item_;
};

// The settings are held once, and copied into the body, its event and the store.
Bytes held_bytes(const ResponseForm& form) {
  constexpr Bytes kSettingsCopies = 6;
  Bytes bytes = kSettingsCopies * form.settings.size() + 2 * call_parser_bytes(form.client_tools.size());
  for (const auto& [name, tool] : form.client_tools) bytes += kItemOverheadBytes + 2 * name.size();
  for (const HistoryItem& item : form.input.history) bytes += kItemOverheadBytes + item.text_bytes();
  return bytes;
}

}  // namespace

GenerationReply response_reply(ResponseForm form) {
  const Bytes bytes = held_bytes(form);
  auto make_writer = [form = std::move(form)](const ExchangePtr& exchange, const tasks::GenerationRequest&) mutable {
    return std::make_shared<ResponseWriter>(exchange, std::move(form));
  };
  return {.make_writer = std::move(make_writer),
          .other_bytes = bytes,
          .other_bytes_per_token = BlockWriter::kBytesPerToken};
}

}  // namespace quire::server::responses
