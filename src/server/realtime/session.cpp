#include <algorithm>
#include <atomic>
#include <map>

#include "server/app.h"
#include "server/body/base64.h"
#include "server/realtime/input.h"
#include "server/realtime/response.h"
#include "server/realtime/routes.h"
#include "server/realtime/turn_memory.h"
#include "tasks/asr/recording_memory.h"

namespace quire::server::realtime {
namespace {

constexpr Bytes kUsualMessageBytes = 32 * kKiB;  // a session always has room for one
constexpr Bytes kMaxMessageBytes = 21 * kMiB;    // the API's 15 MiB of audio, as base64
constexpr int kMessageCopies = 4;  // its text, the parser's two buffers, and the tree or the decoded audio
constexpr Bytes kIdleSessionBytes = kMessageCopies * kUsualMessageBytes + kOwnUnsentBytes;
constexpr int kBytesPerHeldSample = 4;  // as it came, and its copy while a turn is committed
constexpr std::size_t kMaxQuestions = 256;

class Session : public WebSocketSession, public std::enable_shared_from_this<Session> {
 public:
  explicit Session(const ExchangePtr& exchange)
      : exchange_(exchange),
        channel_(std::make_shared<Channel>(exchange->service())),
        settings_(exchange->head(), exchange->service()),
        state_lease_(exchange->app().ledger, Account::clients),
        message_lease_(exchange->app().ledger, Account::clients),
        kept_for_connections_(exchange->app().ledger->capacity(Account::clients) / 4),
        input_(exchange->service().vad_model()) {
    make_room_for(0, "another Realtime session");
    input_.configure(settings_.input_format, settings_.turn_detection);
  }

  // Nothing else can be running yet, so the I/O thread does not wait here.
  void on_open(std::shared_ptr<WebSocket> socket) override {
    channel_->now([&] {
      channel_->socket = std::move(socket);
      channel_->send("session.created", {{"session", settings_.describe(id_)}});
    });
  }

  bool make_room(Bytes message_bytes) override {
    if (message_bytes > kMaxMessageBytes) {
      message_refusal_ =
          Error(Fault::too_large, "the event was dropped: it is larger than " + format_bytes(kMaxMessageBytes));
    } else if (message_bytes > kUsualMessageBytes &&
               !message_lease_.try_resize(kMessageCopies * (message_bytes - kUsualMessageBytes),
                                          kept_for_connections_)) {
      message_refusal_ =
          Error(Fault::busy,
                "the event was dropped: the server has no memory free for one so large; send audio in smaller pieces");
    }
    if (message_refusal_) message_lease_.release();
    return !message_refusal_;
  }

  void on_message(std::string text) override {
    channel_->now([&] {
      std::optional<std::string> event_id;
      try {
        if (const auto refusal = std::exchange(message_refusal_, std::nullopt)) throw Error(*refusal);
        const Json event = parse_request_json(std::exchange(text, {}));
        const Fields fields(event);
        if (const auto given = fields.text("event_id")) event_id = given->substr(0, 512);
        handle(fields);
      } catch (const std::exception& exception) {
        channel_->send_error(as_error(exception), event_id);
      }
      message_lease_.release();
      advance();
    });
  }

  void on_close() override {
    channel_->later([self = shared_from_this()] {
      self->channel_->socket.reset();
      self->closed_ = true;
      if (self->hearing_) self->hearing_->cancel();
      if (!self->hearing_) self->hearing_memory_.reset();
      if (self->response_) self->response_->cancel("client_cancelled");
    });
  }

  bool busy() const override { return busy_; }

 private:
  // Audio that awaits transcription.
  struct Question {
    std::string item_id;
    audio::Clip audio;
    bool wants_response;
    bool timed_out = false;  // and so is answered even if it holds no words
  };

  void handle(const Fields& event) {
    static const std::map<std::string, void (Session::*)(const Fields&)> kHandlers{
        {"session.update", &Session::update_session},
        {"input_audio_buffer.append", &Session::append_audio},
        {"input_audio_buffer.commit", &Session::commit_audio},
        {"input_audio_buffer.clear", &Session::clear_audio},
        {"conversation.item.create", &Session::create_item},
        {"conversation.item.retrieve", &Session::retrieve_item},
        {"conversation.item.truncate", &Session::truncate_item},
        {"conversation.item.delete", &Session::delete_item},
        {"response.create", &Session::create_response},
        {"response.cancel", &Session::cancel_response},
    };
    const auto handler = kHandlers.find(event.required_text("type"));
    if (handler == kHandlers.end()) event.refuse("type", "is not an event of the Realtime API that this server takes");
    (this->*handler->second)(event);
  }

  void update_session(const Fields& event) {
    SessionSettings updated = settings_;
    updated.update(event.required_object("session"), exchange_->service(), *exchange_->app().tts);
    make_room_for(updated.text_bytes(), "these settings");
    settings_ = std::move(updated);
    input_.configure(settings_.input_format, settings_.turn_detection);
    channel_->send("session.updated", {{"session", settings_.describe(id_)}});
  }

  // Decodes audio that is about to be held, if there is room for it.
  std::string admit_audio(const std::string& base64) {
    if (!settings_.asr_model)
      reject("this server has no speech model to hear audio with, or the session must name one");
    std::optional<std::string> bytes = from_base64(base64);
    if (!bytes) throw Error(Fault::invalid, "'audio' is not base64", "audio");
    const AudioFormat format = settings_.input_format;
    const std::size_t added = bytes->size() / (format.encoding == audio::Encoding::pcm ? 2 : 1);
    const std::size_t samples = held_samples() + added;
    if (std::cmp_greater(samples, kMaxBufferSeconds * format.rate()) || questions_.size() >= kMaxQuestions) {
      throw Error(Fault::too_large,
                  fmt::format("this audio was not added: at most {} s, in {} turns, may await transcription",
                              kMaxBufferSeconds, kMaxQuestions),
                  "audio", "input_audio_buffer_full");
    }
    make_room_for(added * kBytesPerHeldSample, "more audio: commit or clear the buffer, and try again");
    return std::move(*bytes);
  }

  void append_audio(const Fields& event) {
    for (InputBuffer::Edge& edge : input_.append(admit_audio(event.required_text("audio")))) {
      take_edge(std::move(edge));
    }
  }

  void take_edge(InputBuffer::Edge edge) {
    using enum InputBuffer::Edge::Kind;
    const TurnDetection detection = settings_.turn_detection.value_or(TurnDetection{});
    if (edge.kind == speech_started) {
      channel_->send("input_audio_buffer.speech_started",
                     {{"audio_start_ms", edge.start_ms}, {"item_id", next_item_id_}});
      if (response_ && response_->joins_conversation() && detection.interrupt_response)
        response_->cancel("turn_detected");
      input_.expect_playback(0);
      return;
    }
    const bool timed_out = edge.kind == idle_timeout;
    Json fields{{"audio_end_ms", edge.end_ms}, {"item_id", next_item_id_}};
    if (timed_out) fields["audio_start_ms"] = edge.start_ms;
    channel_->send(timed_out ? "input_audio_buffer.timeout_triggered" : "input_audio_buffer.speech_stopped", fields);
    commit(std::move(edge.audio), detection.create_response && !settings_.transcription_only, timed_out);
  }

  void commit_audio(const Fields&) {
    if (input_.seconds() < 0.1) {
      throw Error(Fault::invalid,
                  fmt::format("the buffer holds {:.0f} ms of audio, and a commit needs 100", input_.seconds() * 1000),
                  {}, "input_audio_buffer_commit_empty");
    }
    commit(input_.take_all(), /*wants_response=*/false);
  }

  void commit(audio::Clip audio, bool wants_response, bool timed_out = false) {
    const Item item{.id = std::exchange(next_item_id_, random_id("item_")),
                    .role = text::Role::user,
                    .is_audio = true,
                    .transcribing = true,
                    .timed_out = timed_out};
    conversation_.insert(item);
    channel_->send("input_audio_buffer.committed",
                   {{"previous_item_id", conversation_.id_before(item.id)}, {"item_id", item.id}});
    announce(item);
    questions_.push_back({item.id, std::move(audio), wants_response, timed_out});
  }

  void clear_audio(const Fields&) {
    input_.take_all();
    channel_->send("input_audio_buffer.cleared");
  }

  void create_item(const Fields& event) {
    std::string base64;
    const Fields fields = event.required_object("item");
    Item item = read_item(fields, &base64);
    check_output_has_call(item, fields, conversation_.items());
    item.transcribing = item.is_audio;
    make_room_for(item.text_bytes(), "this item");
    const std::string bytes = item.is_audio ? admit_audio(base64) : "";
    conversation_.insert(item, event.text("previous_item_id"));
    announce(item);
    if (!item.is_audio) return;
    const AudioFormat format = settings_.input_format;
    questions_.push_back(
        {item.id, {format.rate(), decode_headerless(bytes, format.encoding)}, /*wants_response=*/false});
  }

  void announce(const Item& item) {
    channel_->send_item("conversation.item.added", item, conversation_);
    channel_->send_item("conversation.item.done", item, conversation_);
  }

  void retrieve_item(const Fields& event) {
    channel_->send("conversation.item.retrieved", {{"item", conversation_.named_in(event).describe()}});
  }

  void truncate_item(const Fields& event) {
    const Item& named = conversation_.named_in(event);
    if (named.role != text::Role::assistant || !named.is_audio) event.refuse("item_id", "must name a spoken reply");
    event.integer("content_index", 0, 0);
    const auto end_ms = event.integer("audio_end_ms", 0, std::numeric_limits<int>::max());
    if (!end_ms) event.refuse("audio_end_ms", "is required");
    if (response_ && response_->item_id() == named.id) response_->cancel("client_cancelled");
    Item& item = conversation_.named_in(event);
    if (*end_ms > item.audio_ms + 1)
      event.refuse("audio_end_ms", fmt::format("is beyond the {:.0f} ms of audio", item.audio_ms));
    item.truncate(static_cast<double>(*end_ms));
    input_.expect_playback(0);
    channel_->send("conversation.item.truncated",
                   {{"item_id", item.id}, {"content_index", 0}, {"audio_end_ms", *end_ms}});
  }

  void delete_item(const Fields& event) {
    const std::string id = conversation_.named_in(event).id;
    conversation_.erase(id);
    channel_->send("conversation.item.deleted", {{"item_id", id}});
  }

  void create_response(const Fields& event) {
    if (response_) {
      throw Error(Fault::invalid, "a response is in progress: cancel it or wait for response.done", {},
                  "conversation_already_has_active_response");
    }
    open_response(event.object("response"));
  }

  void open_response(const std::optional<Fields>& fields) {
    response_due_ = false;
    // In a later step, since whoever ends a response may be in the middle of an event.
    const auto done = [this] {
      if (response_->audio_ms() > 0) input_.expect_playback(response_->audio_ms());
      response_.reset();
      channel_->later([self = shared_from_this()] { self->advance(); });
    };
    response_ = std::make_shared<Response>(exchange_, channel_, conversation_, settings_, fields, done);
    // It answers these too, so they need no response of their own.
    for (Question& question : questions_) question.wants_response = false;
  }

  // The server may have no text model, or the session may have become one for transcription since the turn.
  void open_due_response() {
    try {
      open_response(std::nullopt);
    } catch (const Error& error) {
      channel_->send_error(error);
    }
  }

  void cancel_response(const Fields& event) {
    if (!response_ || event.text("response_id").value_or(response_->id()) != response_->id()) {
      throw Error(Fault::invalid, "no such response is in progress", {}, "response_cancel_not_active");
    }
    response_->cancel("client_cancelled");
  }

  // Starts whatever can start: the next transcription, and a response once nothing is left to hear.
  void advance() {
    if (closed_) return;
    while (!hearing_memory_ && !questions_.empty()) await_hearing_memory();
    const bool user_has_floor =
        input_.speaking() && settings_.turn_detection.value_or(TurnDetection{}).interrupt_response;
    if (response_due_ && !response_ && questions_.empty() && !user_has_floor) open_due_response();
    if (response_ && !response_->started() && questions_.empty()) {
      response_->start(users_language());
    }
    for (const std::string& id : conversation_.trim()) channel_->send("conversation.item.deleted", {{"item_id", id}});
    state_lease_.record(state_bytes());
    busy_ = response_ || !questions_.empty();
    input_.set_waiting(!busy_);
  }

  std::string users_language() const try {
    return tasks::users_language(settings_.loaded_asr_model(exchange_->service()).get(), settings_.hearing, language_);
  } catch (const Error&) {
    // The session set a language that the model lacks before that was loaded, and its transcriptions say so.
    return language_;
  }

  void await_hearing_memory() {
    try {
      hearing_memory_ = std::make_shared<TurnMemory>(exchange_->service(), channel_, settings_.asr_model);
      // It is this session's own, so these cannot outlive the session.
      const auto bytes = [this] { return tasks::hearing_bytes(*hearing_model(), questions_.front().audio); };
      const auto hear = [this] {
        if (closed_) return;
        hear_next();
        advance();
      };
      const auto failed = [this](const Error& error) {
        take_transcript({.error = error});
        advance();
      };
      hearing_memory_->when_granted(bytes, hear, failed);
    } catch (const std::exception& exception) {
      take_transcript({.error = as_error(exception)});
    }
  }

  std::shared_ptr<const runtime::AsrModel> hearing_model() const { return hearing_memory_->model<runtime::AsrModel>(); }

  void hear_next() {
    const auto model = hearing_model();
    // The work may outlive the session, and must not outlive its model.
    const auto done = [channel = channel_, weak = weak_from_this(), model](tasks::Heard heard) {
      channel->later([weak, heard = std::move(heard)] {
        if (const auto self = weak.lock()) {
          self->take_transcript(heard);
          self->advance();
        }
      });
    };
    try {
      hearing_ = tasks::hear(exchange_->service(), *model, questions_.front().audio, settings_.hearing, done);
    } catch (const std::exception& exception) {
      take_transcript({.error = as_error(exception)});
    }
  }

  void take_transcript(const tasks::Heard& heard) {
    const Question question = std::move(questions_.front());
    questions_.pop_front();
    hearing_.reset();
    hearing_memory_.reset();
    const std::string& text = heard.transcript.text;
    if (Item* item = conversation_.find(question.item_id)) {
      item->transcribing = false;
      item->text = text;
      item->unheard = heard.error;
    }
    const auto send = [&](const std::string& ending, Json fields) {
      fields.update({{"item_id", question.item_id}, {"content_index", 0}});
      const bool wanted = settings_.reports_transcripts || settings_.transcription_only || heard.error;
      if (wanted) channel_->send("conversation.item.input_audio_transcription." + ending, fields);
    };
    if (heard.error) return send("failed", {{"error", describe_error(*heard.error)}});
    const double seconds = question.audio.seconds();
    exchange_->app().metrics.count(settings_.asr_model->index, {.audio_seconds = seconds});
    Json languages = Json::array();
    if (!text.empty()) {
      send("delta", {{"delta", text}});
      language_ = heard.transcript.language;
      languages.push_back({{"code", language_}});
    }
    response_due_ |= question.wants_response && (!text.empty() || question.timed_out);
    send("completed",
         {{"transcript", text}, {"languages", languages}, {"usage", {{"type", "duration"}, {"seconds", seconds}}}});
  }

  // A session holds only what it uses. Nobody waits for that, as the client decides when it comes back.
  Bytes state_bytes() const {
    return kIdleSessionBytes + held_samples() * kBytesPerHeldSample + conversation_.bytes() + settings_.text_bytes();
  }

  void make_room_for(Bytes more, std::string_view what) {
    if (state_lease_.try_resize(state_bytes() + more, kept_for_connections_)) return;
    fail(Fault::busy, "the server has no memory free for {}", what);
  }

  std::size_t held_samples() const {
    std::size_t samples = input_.size();
    for (const Question& question : questions_) samples += question.audio.samples.size();
    return samples;
  }

  const ExchangePtr exchange_;
  const std::shared_ptr<Channel> channel_;
  const std::string id_ = random_id("sess_");
  SessionSettings settings_;
  Lease state_lease_;
  // These two belong to the message that is being read or handled.
  Lease message_lease_;
  std::optional<Error> message_refusal_;
  const Bytes kept_for_connections_;
  InputBuffer input_;
  std::string next_item_id_ = random_id("item_");
  ItemList conversation_;
  std::deque<Question> questions_;
  // These two are for the first question.
  std::shared_ptr<TurnMemory> hearing_memory_;
  std::shared_ptr<batch::Request> hearing_;
  std::string language_;
  std::shared_ptr<Response> response_;
  bool response_due_ = false;
  bool closed_ = false;
  std::atomic<bool> busy_ = false;
};

}  // namespace
}  // namespace quire::server::realtime

namespace quire::server {

void get_realtime(const ExchangePtr& exchange) { exchange->upgrade(std::make_shared<realtime::Session>(exchange)); }

}  // namespace quire::server
