#include <algorithm>
#include <map>

#include "audio/codec/encoder.h"
#include "server/app.h"
#include "server/body/base64.h"
#include "server/limits.h"
#include "server/openai/routes.h"
#include "server/openai/voice_fields.h"
#include "tasks/tts/tts_engine.h"
#include "text/utf8.h"

namespace quire::server {
namespace {

constexpr std::size_t kMaxTtsCharacters = 4096;

struct TtsRequest {
  std::string input;
  tasks::Voice voice;
  runtime::ListedModels models;  // that will speak it
  audio::Encoding encoding = audio::Encoding::mp3;
  int rate = kPcmRate;
  bool as_events = false;
  bool has_instructions = false;  // which no synthesiser can follow, but some clients send with every request
};

TtsRequest read_tts_request(const Fields& fields, const tasks::TtsEngine& tts) {
  TtsRequest request{.input = fields.required_text("input")};
  if (text::count_characters(request.input) > kMaxTtsCharacters) {
    fields.refuse("input", fmt::format("is longer than {} characters", kMaxTtsCharacters));
  }
  request.input.erase(request.input.find_last_not_of(" \t\r\n") + 1);
  if (request.input.empty()) fields.refuse("input", "is empty");

  using enum audio::Encoding;
  static const std::map<std::string, audio::Encoding> kFormats{{"mp3", mp3},   {"opus", opus}, {"aac", aac},
                                                               {"flac", flac}, {"wav", wav},   {"pcm", pcm}};
  const auto format = kFormats.find(fields.text("response_format").value_or("mp3"));
  if (format == kFormats.end()) fields.refuse("response_format", "must be mp3, opus, aac, flac, wav or pcm");
  request.encoding = format->second;

  const std::string stream_format = fields.text("stream_format").value_or("audio");
  if (stream_format != "audio" && stream_format != "sse") fields.refuse("stream_format", "must be audio or sse");
  request.as_events = stream_format == "sse";

  request.voice = tts.voice_named(read_voice_name(fields).value_or(""));
  request.voice.speed = static_cast<float>(read_speed(fields).value_or(1));
  tts.set_language(request.voice, fields.text("language").value_or(""));
  if (const Json* model = fields.find("model"); model != nullptr && model->is_string())
    tts.prefer_model(request.voice, *model);
  const tasks::Rehearsal needs = tts.rehearse(request.voice, request.input);
  request.models = needs.models;
  // Open JTalk's own rate, wherever a header can state it.
  if (needs.has_japanese && request.encoding != pcm) request.rate = 48'000;
  if (const std::optional<int> rate = fields.integer("sample_rate", 8'000, 48'000)) {
    const bool takes_any_rate = request.encoding == wav || request.encoding == flac || request.encoding == pcm;
    if (!takes_any_rate && *rate != request.rate) fields.refuse("sample_rate", "is only for wav, flac and pcm");
    request.rate = *rate;
  }
  request.has_instructions = !fields.text("instructions").value_or("").empty();
  return request;
}

// The status waits for the first sound, so that a synthesiser that does not work at all gives an error. A later failure
// breaks the reply off, since audio that lacks a sentence must not look whole.
class TtsReply {
 public:
  TtsReply(ExchangePtr exchange, TtsRequest request) : exchange_(std::move(exchange)), request_(std::move(request)) {}

  std::weak_ptr<tasks::TtsStream> tts_stream;

  void take(const tasks::TtsChunk& chunk) {
    const auto source = tts_stream.lock();
    try {
      if (chunk.error) throw Error(*chunk.error);
      if (!chunk.audio.samples.empty()) send_audio(chunk.audio, chunk.last);
      if (chunk.last) finish();
      // What the client has not taken waits on disk.
      source->acknowledge();
    } catch (const std::exception& exception) {
      exchange_->fail(as_error(exception));
      source->cancel();
    }
  }

 private:
  void send_audio(const audio::Clip& clip, bool last) {
    const bool first = !std::exchange(begun_, true);
    if (first) {
      exchange_->mark_output();
      if (request_.has_instructions) exchange_->add_header("x-quire-ignored", "instructions");
      if (request_.as_events) {
        exchange_->begin_events();
      } else {
        exchange_->begin(media_type(request_.encoding), last ? Exchange::Delivery::whole : Exchange::Delivery::chunked);
      }
    }
    if (first && last) return send_bytes(encode(clip, request_.encoding, request_.rate));
    if (first) encoder_ = std::make_unique<audio::AudioEncoder>(request_.encoding, request_.rate);
    send_bytes(encoder_->write(clip));
  }

  void send_bytes(std::string_view bytes) {
    // An even size, so that each event of PCM holds whole samples.
    constexpr std::size_t kPieceBytes = 48 * kKiB;
    for (std::size_t at = 0; at < bytes.size(); at += kPieceBytes) {
      const std::string_view piece = bytes.substr(at, kPieceBytes);
      if (request_.as_events) {
        exchange_->send_event(to_text({{"type", "speech.audio.delta"}, {"audio", to_base64(piece)}}));
      } else {
        exchange_->write(piece);
      }
    }
  }

  void finish() {
    // Clients that split text themselves send lone emoji, and need a file that plays.
    if (!begun_) send_audio({request_.rate, std::vector<std::int16_t>(request_.rate / 10)}, /*last=*/true);
    if (encoder_) send_bytes(encoder_->finish());
    if (request_.as_events) {
      const Json no_tokens{{"input_tokens", 0}, {"output_tokens", 0}, {"total_tokens", 0}};
      exchange_->send_event(to_text({{"type", "speech.audio.done"}, {"usage", no_tokens}}));
    }
    exchange_->end();
  }

  const ExchangePtr exchange_;
  const TtsRequest request_;
  std::unique_ptr<audio::AudioEncoder> encoder_;
  bool begun_ = false;
};

void start_tts(const ExchangePtr& exchange, const TtsRequest& request, const std::shared_ptr<runtime::ModelUse>& use) {
  tasks::TtsEngine& tts = *exchange->app().tts;
  const auto reply = std::make_shared<TtsReply>(exchange, request);
  const auto tts_stream = tts.open(
      request.voice, [reply](const tasks::TtsChunk& chunk) { reply->take(chunk); }, use);
  reply->tts_stream = tts_stream;
  exchange->on_abandoned([tts_stream] { tts_stream->cancel(); });
  tts_stream->add(request.input);
  tts_stream->finish();
}

}  // namespace

Prepared prepare_tts(Call& call) {
  const Json body = call.json();
  const TtsRequest request = read_tts_request(Fields(body), call.tts());
  // With several, the stream holds each in its turn. To keep one here could keep the others from being loaded.
  if (request.models.size() == 1) call.set_model(call.model(request.models[0]->name(), runtime::ModelKind::voice));
  const auto cost = static_cast<Bytes>(kTtsRequestBytes / std::min(request.voice.speed, 1.F));
  return {.cost = cost,
          .start = [request, use = call.use()](const ExchangePtr& exchange) { start_tts(exchange, request, use); }};
}

}  // namespace quire::server
