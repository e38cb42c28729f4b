// The commands that look rows up.
#include <algorithm>
#include <iostream>

#include "client/formats/file_io.h"
#include "client/formats/png_file.h"
#include "client/formats/print_rows.h"
#include "client/lutctl/commands.h"
#include "client/lutctl/inputs.h"
#include "client/lutctl/pictures.h"
#include "common/checks.h"
#include "common/errors.h"
#include "common/macros.h"

namespace lutd::lutctl {
namespace {

bool IsPng(const std::string& path) { return formats::FormatOf(path) == formats::FileFormat::kPng; }

// Writes the tensor to the output file, or prints it. As text, it takes `lines` lines.
absl::Status Emit(const Arguments& arguments, const Tensor& tensor, uint64_t lines) {
  TensorView view = tensor.view();
  if (!arguments.output) {
    formats::PrintRows(view, lines, std::cout);
    return absl::OkStatus();
  }
  const std::string& path = *arguments.output;
  if (IsPng(path)) return formats::AboutFile(path, formats::WritePng(path, view));
  if (formats::IsText(path) && lines > 0) view.spec.shape = {lines, tensor.spec.elements() / lines};
  return WriteTensor(path, arguments.table, view);
}

// How many lines an interp's result takes as text: one for each row of the points.
uint64_t LinesFor(const TensorSpec& points, const Shape& result) {
  const Shape& shape = points.shape;
  if (shape.size() >= 2)
    return TensorSpec{points.dtype, {shape.begin(), shape.end() - 1}}.elements();
  return !shape.empty() && !result.empty() && shape[0] == result[0] ? shape[0] : 1;
}

// From the command line or from a file. Text may spell a row's number as 1e+05, but not a key,
// which may have been rounded to that. So it matters which the table takes.
absl::StatusOr<Tensor> IndicesOf(const Client& client, const Arguments& arguments,
                                 int text_rank = 0) {
  if (!arguments.input) return arguments.indices;
  const absl::StatusOr<Listing> listing =
      formats::IsText(ParseInput(*arguments.input).path) ? client.List() : Listing{};
  const auto is_keyed = [&](const TableInfo& table) {
    return table.name == arguments.table && table.schema.has_keys();
  };
  const bool has_keys = listing.ok() && std::ranges::any_of(listing->tables, is_keyed);
  const auto as_keys = has_keys ? formats::AsKeys::kYes : formats::AsKeys::kNo;
  absl::StatusOr<Tensor> indices =
      ReadIndices(*arguments.input, arguments.text, as_keys, text_rank);
  if (indices.ok() && !listing.ok()) return listing.status();  // The file's faults come first.
  return indices;
}

absl::Status Find(const Client& client, const Arguments& arguments, bool presence) {
  LUTD_ASSIGN_OR_RETURN(const Tensor keys, IndicesOf(client, arguments));
  LUTD_ASSIGN_OR_RETURN(const Tensor found, client.Find(arguments.table, keys.view(), presence));
  return Emit(arguments, found, keys.spec.elements());
}

}  // namespace

absl::Status GatherCommand(const Client& client, const Arguments& arguments) {
  LUTD_ASSIGN_OR_RETURN(const Tensor indices, IndicesOf(client, arguments));
  LUTD_ASSIGN_OR_RETURN(const Tensor rows,
                        client.Gather(arguments.table, indices.view(), arguments.mode));
  return Emit(arguments, rows, indices.spec.elements());
}

absl::Status FindCommand(const Client& client, const Arguments& arguments) {
  return Find(client, arguments, /*presence=*/false);
}

absl::Status IsInCommand(const Client& client, const Arguments& arguments) {
  return Find(client, arguments, /*presence=*/true);
}

absl::Status PoolCommand(const Client& client, const Arguments& arguments) {
  const int text_rank = arguments.offsets ? 1 : 2;
  const auto read = [&](const std::string& word, DType text_dtype) {
    return ReadInput(word, arguments.text, text_dtype, text_rank);
  };
  LUTD_ASSIGN_OR_RETURN(const Tensor indices, IndicesOf(client, arguments, text_rank));
  PoolRequest request{.table = arguments.table,
                      .indices = indices.view(),
                      .reduce = arguments.reduce,
                      .skip_negative = arguments.skip_negative,
                      .skip_absent = arguments.skip_absent};
  Tensor offsets;
  if (arguments.offsets) {
    LUTD_ASSIGN_OR_RETURN(offsets, read(*arguments.offsets, DType::kInt64));
    request.offsets = offsets.view();
  }
  Tensor weights;
  if (arguments.weights) {
    LUTD_ASSIGN_OR_RETURN(weights, read(*arguments.weights, DType::kFloat64));
    request.weights = weights.view();
  }
  LUTD_ASSIGN_OR_RETURN(const Tensor rows, client.Pool(request));
  return Emit(arguments, rows, rows.spec.shape.at(0));
}

absl::Status InterpCommand(const Client& client, const Arguments& arguments) {
  const std::string input = arguments.input.value_or("");
  LUTD_ASSIGN_OR_RETURN(const Points read, ReadPoints(input, arguments.text));
  const Tensor& points = read.tensor;
  if (arguments.scale_points == true && read.was_text) {
    return Invalid("--scale-points: ", Quote(input), " is text, which has no integer dtype whose ",
                   "largest value could scale it; leave the flag out, or give a .npy file");
  }
  if (arguments.scale_points == true && !IsInteger(points.spec.dtype)) {
    Warn("--scale-points has no effect, as " + Quote(input) + " gives " + ToString(points.spec));
  }
  const InterpRequest request{arguments.table,   points.view(),          arguments.method,
                              arguments.dtype,   arguments.scale_points, arguments.scale_result,
                              arguments.outside, read.coordinates};
  const PngEnds png{.input = read.was_png, .output = IsPng(arguments.output.value_or(""))};
  LUTD_ASSIGN_OR_RETURN(const Tensor result, png.input || png.output
                                                 ? InterpPicture(client, request, png)
                                                 : client.Interp(request));
  const Shape& shape = result.spec.shape;
  return Emit(arguments, result, png.input ? shape[0] * shape[1] : LinesFor(points.spec, shape));
}

}  // namespace lutd::lutctl
