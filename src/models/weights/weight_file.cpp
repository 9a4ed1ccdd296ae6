#include "models/weights/weight_file.h"

#include <spdlog/spdlog.h>
#include <sys/stat.h>

#include <cerrno>
#include <system_error>

#include "base/error.h"

namespace quire::models {

WeightFile::WeightFile(const std::filesystem::path& path)
    : file_(File::open(path)), opened_(stamp()), identity_(file_.identity()) {}

WeightFile::Stamp WeightFile::stamp() const {
  struct stat status {};
  if (fstat(file_.descriptor(), &status) != 0) {
    fail(Fault::internal, "cannot measure {}: {}", file_.name(), std::generic_category().message(errno));
  }
  return {static_cast<Bytes>(status.st_size), status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
}

void WeightFile::refuse_if_written_since_opened() const {
  if (stamp() != opened_) reject("{} changed while it was being loaded: start again once it is whole", file_.name());
}

void WeightFile::give_up(std::string_view cause) const {
  if (!lost_.exchange(true)) spdlog::error("{} no longer holds the weights that were loaded: {}", file_.name(), cause);
  fail_as_lost();
}

void WeightFile::require_intact() const {
  if (lost_) fail_as_lost();
}

// Clients see this, so it leaves the folder out.
void WeightFile::fail_as_lost() const {
  fail(Fault::unavailable, "the model's {} has changed on disk or cannot be read: restart quire",
       std::filesystem::path(file_.name()).filename().native());
}

}  // namespace quire::models
