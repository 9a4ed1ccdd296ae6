#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "hub/hub.h"
#include "hub/model_id.h"
#include "hub/settings.h"

namespace quire::hub {

struct RemoteFile {
  std::string name;
  std::string commit;
  std::string etag;  // the SHA-256 of a large file, git's SHA-1 of a small one
  std::optional<Bytes> bytes;
};

struct RemoteListing {
  std::string commit;
  std::vector<std::string> names;
};

// One repository on the hub, over one reused connection. A fault that may pass is tried again a few times, after
// any wait that the hub asks for, and is then an `unavailable` Error.
class Remote {
 public:
  // Takes bytes that belong at `offset` in the file.
  using Sink = std::function<void(Bytes offset, std::string_view bytes)>;

  Remote(Settings settings, ModelId id);

  // Later requests ask for this commit, so that files from two revisions never mix.
  void pin(std::string commit) { id_.revision = std::move(commit); }

  // For a caller that can do without the hub: a reply that asks for a wait is then a failure.
  void refuse_to_wait() { longest_wait_ = {}; }

  // Empty when the repository has no such file.
  std::optional<RemoteFile> find(const std::string& name);
  std::optional<FileStart> read_start(const std::string& name, Bytes count);
  // Fewer bytes only if the file ends first.
  std::string read_range(const std::string& name, Bytes offset, Bytes count);
  // The files whose names are plain paths.
  RemoteListing list();
  // From `offset` to the end, resuming after a broken connection. A server that ignores ranges starts again from 0.
  void download(const std::string& name, Bytes offset, const Sink& sink);

 private:
  struct Exchange;

  void perform(Exchange& exchange);
  void perform_patiently(Exchange& exchange);
  // The same, and again without the token if the hub rejects that.
  void request(Exchange& exchange);
  // False for a file that does not exist. Any other failure is thrown.
  bool found(const Exchange& exchange) const;
  std::string token_advice() const;

  Settings settings_;
  ModelId id_;
  // For one file, without a new byte. The hub counts requests in windows of five minutes.
  std::chrono::seconds longest_wait_ = std::chrono::minutes(10);
  std::shared_ptr<void> curl_;
};

}  // namespace quire::hub
