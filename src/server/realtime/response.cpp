#include "server/realtime/response.h"

#include <algorithm>

#include "server/app.h"
#include "server/body/base64.h"
#include "server/generation.h"
#include "server/http/random_id.h"

namespace quire::server::realtime {
namespace {

constexpr Bytes kMaxMetadataBytes = 16 * kKiB;
constexpr int kAudioDeltaMs = 500;
constexpr Bytes kReplyBytes = 512 * kKiB;   // its tokens and its text
constexpr Bytes kBytesPerPromptByte = 32;   // the messages, the rendered prompt, and what tokenizing takes
constexpr Bytes kSentenceBytes = 3 * kMiB;  // on its way to the spool
constexpr Bytes kToolCopies = 6;            // on their way into the template and the grammar

}  // namespace

Response::Response(ExchangePtr exchange, std::shared_ptr<Channel> channel, ItemList& conversation,
                   const SessionSettings& session, const std::optional<Fields>& fields, std::function<void()> done)
    : exchange_(std::move(exchange)),
      channel_(std::move(channel)),
      conversation_(conversation),
      done_(std::move(done)),
      model_(session.text_model),
      settings_(session.response),
      truncation_(session.truncation) {
  if (model_ == nullptr) reject("this server has no text model to respond with, or the session must name one");
  if (session.transcription_only) reject("a transcription session makes no responses");
  if (fields) read_request(*fields);
  item_.is_audio = settings_.spoken;
  channel_->send("response.created", {{"response", describe("in_progress")}});
}

void Response::read_request(const Fields& fields) {
  settings_.update(fields, *exchange_->app().tts);
  const std::string conversation = fields.text("conversation").value_or("auto");
  if (conversation != "auto" && conversation != "none") fields.refuse("conversation", "must be auto or none");
  joins_conversation_ = conversation == "auto";
  if (const auto metadata = fields.object("metadata")) metadata_ = metadata->json();
  if (to_text(metadata_).size() > kMaxMetadataBytes) {
    fields.refuse("metadata", "is longer than " + format_bytes(kMaxMetadataBytes));
  }
  if (fields.find("input") == nullptr) return;
  std::deque<Item>& input = own_input_.emplace();
  Bytes bytes = 0;
  for (const Fields& entry : fields.objects("input")) {
    if (entry.text("type") != "item_reference") {
      input.push_back(read_item(entry, nullptr));
      check_output_has_call(input.back(), entry, input);
    } else if (const Item* item = conversation_.find(entry.required_text("id"));
               item != nullptr && !item->transcribing) {
      input.push_back(*item);
    } else {
      entry.refuse("id", "names no item whose text is known");
    }
    bytes += input.back().text_bytes();
    if (input.size() > kMaxItems || bytes > kMaxTextBytes)
      fields.refuse("input", "is more than a conversation may hold");
  }
}

std::vector<text::Message> Response::messages() const {
  const std::deque<Item>& items = own_input_ ? *own_input_ : conversation_.items();
  // To go on would answer the question before it.
  if (const std::optional<Error> unheard = items.empty() ? std::nullopt : items.back().unheard) throw Error(*unheard);
  std::vector<text::Message> messages = messages_of(items);
  if (messages.empty() && settings_.instructions.empty()) reject("the conversation holds no words to respond to");
  if (!messages.empty() && messages.back().role == text::Role::assistant && items.back().role == text::Role::user) {
    reject("no words were heard since the last response");
  }
  return messages;
}

Bytes Response::working_bytes() const {
  Bytes text = settings_.instructions.size() + settings_.tool_text_bytes;
  for (const Item& item : own_input_ ? *own_input_ : conversation_.items()) text += item.text_bytes();
  const Bytes tools = settings_.tools.tools.empty() ? 0 : kGrammarBytes + kToolCopies * settings_.tool_tree_bytes;
  return kReplyBytes + kBytesPerPromptByte * text + tools + (settings_.spoken ? kSentenceBytes : 0);
}

void Response::start(const std::string& language) {
  started_ = true;
  settings_.voice.likely_language = language;
  settings_.voice.early_rate = settings_.format.rate();
  const auto failed = [this](const Error& error) { end("failed", {{"error", describe_error(error)}}); };
  try {
    memory_ = std::make_shared<tasks::TurnMemory>(exchange_->service(), channel_->poster(), model_, working_bytes());
    memory_->when_granted([this] { return working_bytes(); }, [this] { answer(); }, failed);
  } catch (const std::exception& exception) {
    failed(as_error(exception));
  }
}

void Response::answer() {
  tasks::AnswerOptions options{settings_.instructions, settings_.max_tokens};
  options.truncation = truncation_;
  options.tenant = exchange_->tenant();
  options.tools = settings_.tools;
  options.reserve = std::bind_front(&tasks::TurnMemory::grow, memory_.get());
  if (settings_.spoken) options.voice = settings_.voice;
  try {
    const auto model = memory_->model<runtime::TextModel>();
    answer_ = tasks::answer(exchange_->service(), *model, *exchange_->app().tts, messages(), options, sink());
  } catch (const std::exception& exception) {
    return end("failed", {{"error", describe_error(as_error(exception))}});
  }
  usage_.prompt_tokens = std::ssize(answer_->prompt);
  if (truncation_.retention_ratio && !own_input_) delete_forgotten_items();
  if (settings_.tools.tools.empty()) open_message();
}

// What is left then starts the next prompts too, so they are found in the cache until the limit is reached again.
void Response::delete_forgotten_items() {
  for (std::size_t left = answer_->forgotten; left > 0;) {
    const Item oldest = conversation_.items().front();
    if (oldest.is_in_prompt()) --left;
    conversation_.erase(oldest.id);
    channel_->send("conversation.item.deleted", {{"item_id", oldest.id}});
  }
}

tasks::AnswerSink Response::sink() {
  const auto later = [channel = channel_, weak = weak_from_this()](std::function<void(Response&)> step) {
    channel->later([weak, step = std::move(step)] {
      if (const auto self = weak.lock()) step(*self);
    });
  };
  const auto text = [later](std::string piece, int tokens) {
    later([piece = std::move(piece), tokens](Response& self) {
      self.usage_.generated_tokens += tokens;
      self.exchange_->app().metrics.count(self.model_->index, {.generated_tokens = tokens});
      // Its sound comes later, but its place is before any call that follows.
      if (!piece.empty()) self.open_message();
      if (!self.settings_.spoken) self.add_text(piece);
    });
  };
  const auto audio = [later, format = settings_.format, &app = exchange_->app()](tasks::TtsChunk chunk) {
    const auto sentence = std::make_shared<Sentence>(app.ledger);
    sentence->text = std::move(chunk.text);
    sentence->error = std::move(chunk.error);
    sentence->is_piece = chunk.is_piece;
    try {
      if (!chunk.audio.samples.empty()) sentence->audio.append(encode(chunk.audio, format.encoding, format.rate()));
    } catch (const std::exception& exception) {
      sentence->error = as_error(exception);
    }
    later([sentence](Response& self) {
      self.unsent_.push_back(sentence);
      self.send_more();
    });
  };
  const auto end = [later](tasks::AnswerSummary summary) {
    later([summary = std::move(summary)](Response& self) {
      self.summary_ = summary;
      self.memory_.reset();
      self.send_more();
    });
  };
  const auto call = [later](text::CallDelta piece) {
    later([piece = std::move(piece)](Response& self) { self.add_to_call(piece); });
  };
  // A voice that is loaded on demand may need the chat model's memory.
  const auto written = [later] {
    later([](Response& self) {
      if (self.memory_) self.memory_->release_model();
    });
  };
  return {text, audio, end, call, written};
}

void Response::open_output(const Item& item) {
  output_.push_back(item.describe());
  send_output_item("response.output_item.added", item);
  if (!joins_conversation_) return;
  conversation_.insert(item);
  channel_->send_item("conversation.item.added", item, conversation_);
}

void Response::open_message() {
  if (std::exchange(message_is_open_, true)) return;
  open_output(item_);
  send_about_part("response.content_part.added", {{"part", describe_part()}});
}

void Response::add_to_call(const text::CallDelta& piece) {
  if (!piece.name.empty()) {
    close_call(/*whole=*/true);
    call_ = Item{.id = random_id("item_"),
                 .role = text::Role::assistant,
                 .call_id = random_id("call_"),
                 .function = piece.name,
                 .status = "in_progress"};
    open_output(*call_);
  }
  if (piece.arguments.empty()) return;
  call_.value().text += piece.arguments;
  send_about_call("response.function_call_arguments.delta", {{"delta", piece.arguments}});
}

void Response::add_text(const std::string& text) {
  if (text.empty()) return;
  item_.text += text;
  send_about_part(settings_.spoken ? "response.output_audio_transcript.delta" : "response.output_text.delta",
                  {{"delta", text}});
}

// One piece of audio at a time goes to the socket, so a slow client slows synthesis down and a cancel is not stuck
// behind minutes of sound.
void Response::send_more() {
  while (!awaiting_client_ && !unsent_.empty()) {
    Sentence& sentence = *unsent_.front();
    send_sentence(sentence);
    if (sentence.audio.size() > 0) continue;
    const bool is_piece = sentence.is_piece;
    unsent_.pop_front();
    if (is_piece) continue;
    item_.spoken.push_back({item_.audio_ms, item_.text.size()});
    answer_->acknowledge();
  }
  if (unsent_.empty() && summary_) finish(*summary_);
}

void Response::send_sentence(Sentence& sentence) {
  add_text(std::exchange(sentence.text, {}));
  if (const std::optional<Error> error = std::exchange(sentence.error, std::nullopt)) {
    unspoken_ = Error(error->fault(), fmt::format("a sentence was not spoken: {}", error->what()), {},
                      "speech_synthesis_failed");
    channel_->send_error(*unspoken_);
  }
  if (sentence.audio.size() == 0) return;
  const int bytes_per_ms = settings_.format.rate() / 1000 * settings_.format.sample_bytes();
  const std::string piece = sentence.audio.take(kAudioDeltaMs * bytes_per_ms);
  item_.audio_ms += static_cast<double>(piece.size()) / bytes_per_ms;
  send_about_part("response.output_audio.delta", {{"delta", to_base64(piece)}});
  awaiting_client_ = true;
  channel_->socket->when_drained([channel = channel_, weak = weak_from_this()] {
    channel->later([weak] {
      if (const auto self = weak.lock()) {
        self->awaiting_client_ = false;
        self->send_more();
      }
    });
  });
}

void Response::finish(const tasks::AnswerSummary& summary) {
  usage_.cached_tokens = summary.cached_tokens;
  if (summary.error) return end("failed", {{"error", describe_error(*summary.error)}});
  if (unspoken_) return end("failed", {{"error", describe_error(*unspoken_)}});
  if (summary.finish == tasks::FinishReason::length) return end("incomplete", {{"reason", "max_output_tokens"}});
  end("completed", nullptr);
}

void Response::cancel(std::string_view reason) { end("cancelled", {{"reason", reason}}); }

void Response::end(const std::string& status, Json details) {
  const auto alive = shared_from_this();
  if (answer_) close_outputs(status == "completed");
  Json response = describe(status);
  if (!details.is_null()) details["type"] = status;
  response["status_details"] = std::move(details);
  response["usage"] = {
      {"total_tokens", usage_.prompt_tokens + usage_.generated_tokens},
      {"input_tokens", usage_.prompt_tokens},
      {"output_tokens", usage_.generated_tokens},
      {"input_token_details", {{"text_tokens", usage_.prompt_tokens}, {"cached_tokens", usage_.cached_tokens}}},
      {"output_token_details", {{"text_tokens", usage_.generated_tokens}}}};
  answer_.reset();
  memory_.reset();
  exchange_->app().metrics.count(model_->index, {usage_.prompt_tokens, usage_.cached_tokens});
  channel_->send("response.done", {{"response", response}});
  done_();
}

void Response::close_outputs(bool whole) {
  if (output_.empty()) open_message();
  if (message_is_open_) close_message(whole);
  close_call(whole);
}

void Response::close_message(bool whole) {
  item_.status = whole ? "completed" : "incomplete";
  if (settings_.spoken) {
    send_about_part("response.output_audio.done", Json::object());
    send_about_part("response.output_audio_transcript.done", {{"transcript", item_.text}});
  } else {
    send_about_part("response.output_text.done", {{"text", item_.text}});
  }
  send_about_part("response.content_part.done", {{"part", describe_part()}});
  close_output(item_);
}

void Response::close_call(bool whole) {
  if (!call_) return;
  call_->status = whole ? "completed" : "incomplete";
  send_about_call("response.function_call_arguments.done", {{"name", call_->function}, {"arguments", call_->text}});
  close_output(*call_);
  call_.reset();
}

void Response::close_output(const Item& item) {
  output_[output_index(item)] = item.describe();
  if (Item* listed = conversation_.find(item.id)) {
    *listed = item;
    channel_->send_item("conversation.item.done", item, conversation_);
  }
  send_output_item("response.output_item.done", item);
}

std::size_t Response::output_index(const Item& item) const {
  const auto has_its_id = [&](const Json& output) { return output["id"].get_ref<const std::string&>() == item.id; };
  return std::find_if(output_.begin(), output_.end(), has_its_id) - output_.begin();
}

void Response::send_about_call(std::string_view type, const Json& fields) const {
  const Item& call = call_.value();
  Json event{
      {"response_id", id_}, {"item_id", call.id}, {"output_index", output_index(call)}, {"call_id", call.call_id}};
  event.update(fields);
  channel_->send(type, event);
}

void Response::send_about_part(std::string_view type, const Json& fields) const {
  Json event{{"response_id", id_}, {"item_id", item_.id}, {"output_index", output_index(item_)}, {"content_index", 0}};
  event.update(fields);
  channel_->send(type, event);
}

void Response::send_output_item(std::string_view type, const Item& item) const {
  channel_->send(type, {{"response_id", id_}, {"output_index", output_index(item)}, {"item", item.describe()}});
}

Json Response::describe_part() const {
  return {{"type", settings_.spoken ? "audio" : "text"}, {settings_.spoken ? "transcript" : "text", item_.text}};
}

Json Response::describe(const std::string& status) const {
  Json response{{"id", id_},
                {"object", "realtime.response"},
                {"status", status},
                {"status_details", nullptr},
                {"usage", nullptr},
                {"output", output_},
                {"metadata", metadata_}};
  response.update(settings_.describe());
  return response;
}

}  // namespace quire::server::realtime
