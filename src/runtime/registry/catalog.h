#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include "runtime/registry/listed_model.h"

namespace quire::runtime {

// The models that could be loaded: those that the options name, and those that are downloaded. It touches no network
// once it is made. Safe from any thread.
class ModelCatalog {
 public:
  // Reads the configs of the named models, from the hub if need be. Throws for one that quire cannot run.
  explicit ModelCatalog(const ServiceOptions& options);

  // The named ones first. Downloads are among them once rescan() has seen them.
  ListedModels list() const;
  ListedModelPtr at(int index) const;
  // Reads the configs of downloads that are new or have changed.
  void rescan();
  // Throws the reason, if the name is of a download that quire cannot run.
  void check_can_run(std::string_view name);
  // The model as its files are now. Throws if it is no longer on disk.
  ListedModelPtr reread(int index);

 private:
  // A source in the hub's cache, whether or not it is still there.
  struct Found {
    std::optional<Bytes> bytes;  // empty once it is gone
    std::optional<int> index;    // once it has been listed
    std::optional<std::string> refusal;
  };

  ModelNeeds needs_on_disk(const ModelChoice& choice) const;
  void examine(const std::string& source, Bytes bytes);

  const ServiceOptions& options_;
  std::mutex scan_mutex_;     // held while files are read; to change the members below takes both mutexes
  mutable std::mutex mutex_;  // never held while files are read
  ListedModels models_;       // [index]
  std::map<std::string, Found, std::less<>> found_;
};

}  // namespace quire::runtime
