#include "client/formats/archive.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <set>
#include <string_view>
#include <utility>

#include "client/formats/file_io.h"
#include "common/macros.h"
#include "lutd/limits.h"

namespace lutd::formats {
namespace {

std::string SomeNames(const std::vector<std::string>& names) {
  constexpr size_t kMaxShown = 8;
  std::string text = Quote(names[0]);
  for (size_t i = 1; i < std::min(names.size(), kMaxShown); ++i) {
    absl::StrAppend(&text, ", ", Quote(names[i]));
  }
  if (names.size() <= kMaxShown) return text;
  return absl::StrCat(text, " and ", names.size() - kMaxShown, " more");
}

// Returns the positions of the tensors that are asked for.
absl::StatusOr<std::vector<size_t>> AskedFor(const std::vector<std::string>& names,
                                             const Source& source) {
  if (names.empty()) return Invalid("it has no tensors");
  std::set<std::string_view> seen;
  for (const std::string& name : names) {
    if (!seen.insert(name).second) return Invalid("it has two tensors named ", Quote(name));
  }
  if (source.tensor) {
    const size_t index = std::ranges::find(names, *source.tensor) - names.begin();
    if (index < names.size()) return std::vector{index};
    return absl::NotFoundError(absl::StrCat("it has no tensor named ", Quote(*source.tensor),
                                            ", only ", SomeNames(names)));
  }
  std::vector<size_t> all(names.size());
  std::iota(all.begin(), all.end(), 0);
  std::erase_if(all,
                [&](size_t index) { return std::ranges::count(source.except, names[index]) > 0; });
  if (all.empty()) return Invalid("it has no tensor for rows, beside ", SomeNames(names));
  return all;
}

// Returns why a sound tensor cannot be taken, or OK. `spec` may be UNIMPLEMENTED.
absl::Status CheckUsable(const std::string& name, const absl::StatusOr<TensorSpec>& spec,
                         Wanted wanted) {
  if (!spec.ok()) return Invalid(spec.status().message());
  if (wanted == Wanted::kAll || wanted == Wanted::kOne) {
    return CheckLimit("the rank", spec->shape.size(), kMaxRank);
  }
  LUTD_RETURN_IF_ERROR(CheckTableSpec(*spec));
  if (wanted == Wanted::kOneTable) return absl::OkStatus();
  const absl::Status named = CheckName(name);
  return named.ok() ? named : Invalid(named.message(), "; give it one with NAME=FILE#TENSOR");
}

}  // namespace

absl::StatusOr<FileContents> ReadArchive(Archive& archive, const Source& source, Wanted wanted) {
  const std::vector<std::string> names = archive.Names();
  const auto about = [&](size_t index, const absl::Status& status) {
    return WithPrefix(status, "tensor ", Quote(names[index]), ": ");
  };
  LUTD_ASSIGN_OR_RETURN(const std::vector<size_t> asked_for, AskedFor(names, source));

  FileContents contents;
  std::vector<size_t> taken;
  std::optional<size_t> meant;  // If one is wanted, the first that could be it.
  for (const size_t index : asked_for) {
    const absl::StatusOr<TensorSpec> spec = archive.Describe(index);
    if (!spec.ok() && !absl::IsUnimplemented(spec.status())) return about(index, spec.status());
    const bool is_scalar = spec.ok() && spec->shape.empty();
    if (wanted == Wanted::kOne || (wanted == Wanted::kOneTable && !is_scalar)) {
      if (meant) {
        return Invalid("it has ", names.size(), " tensors; pick one, as in ",
                       Quote(source.path + "#" + names[*meant]));
      }
      meant = index;
    }
    const absl::Status usable = about(index, CheckUsable(names[index], spec, wanted));
    if (usable.ok()) {
      taken.push_back(index);
    } else if (taken.empty() && index == asked_for.back()) {
      return asked_for.size() == 1
                 ? usable
                 : WithPrefix(usable, "none of ", SomeNames(names), " can be taken; ");
    } else {
      contents.warnings.push_back(absl::StrCat("left out ", usable.message()));
    }
  }
  if (wanted == Wanted::kTables) {
    LUTD_RETURN_IF_ERROR(CheckLimit("pick some with FILE#TENSOR: the number of its tables",
                                    taken.size(), kMaxTables));
  }
  for (const size_t index : taken) {
    absl::StatusOr<Tensor> tensor = archive.Read(index);
    if (!tensor.ok()) return about(index, tensor.status());
    contents.tensors.push_back({names[index], *std::move(tensor)});
  }
  return contents;
}

}  // namespace lutd::formats
