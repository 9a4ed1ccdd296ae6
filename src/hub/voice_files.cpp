#include "hub/voice_files.h"

#include "base/error.h"
#include "hub/cache.h"
#include "hub/voice_names.h"

namespace quire::hub {
namespace {

VoiceFile local_voice(const std::string& source) {
  if (!std::filesystem::exists(source))
    fail(Fault::not_found, "{} does not exist. For a voice on the hub, give OWNER/NAME:VOICE", source);
  if (!std::filesystem::exists(settings_file_of(source))) {
    fail(Fault::not_found, "{} is missing: a Piper voice needs it, and quire runs no other ONNX model",
         settings_file_of(source));
  }
  return {.path = source, .origin = source};
}

// The usual places need no listing, which some mirrors cannot give.
SnapshotFile find_voice_on_hub(Remote& remote, const ModelId& id) {
  for (const std::string& name : {usual_voice_file(id.tag), has_onnx_extension(id.tag) ? id.tag : id.tag + ".onnx"}) {
    if (const std::optional<RemoteFile> file = remote.find(name)) return {file->commit, name};
  }
  const RemoteListing listing = remote.list();
  if (const auto name = choose_voice(listing.names, id.tag)) return {listing.commit, *name};
  fail(Fault::not_found, "{} has no voice {}", id.repository, id.tag);
}

}  // namespace

bool names_a_voice(const std::string& source) {
  std::error_code ignored;
  if (std::filesystem::exists(source, ignored))
    return has_onnx_extension(source) && !std::filesystem::is_directory(source, ignored);
  const std::size_t colon = source.find(':');
  if (colon == std::string::npos) return has_onnx_extension(source);
  return is_voice_tag(source.substr(colon + 1, source.find('@', colon) - colon - 1));
}

VoiceFile fetch_voice(const std::string& source, bool thorough, const VoiceCheck& check) {
  if (std::filesystem::exists(source) || source.find(':') == std::string::npos) return local_voice(source);
  const ModelId id = ModelId::parse(source);
  const Settings settings = Settings::from_environment();
  const Cache cache(settings.cache, id);
  Remote remote(settings, id);
  const std::optional<SnapshotFile> cached = cache.find_tagged(id.tag);
  const SnapshotFile place = cached ? *cached : find_voice_on_hub(remote, id);
  remote.pin(place.commit);

  VoiceFile voice{.path = cache.snapshot(place.commit) / place.name,
                  .origin = std::filesystem::path(id.repository) / place.name};
  cache.complete(remote, place.commit, settings_file_of(place.name), thorough);
  check(voice);
  cache.complete(remote, place.commit, place.name, thorough);
  return voice;
}

}  // namespace quire::hub
