/* postern forget: removes what `run --keep NAME` has kept, what runs have recorded of a path, or a
 * project's filesystem.state. */
#include <stdlib.h>
#include <unistd.h>

#include "launcher/commands/commands.h"
#include "launcher/fsplan/project.h"
#include "launcher/run/keep.h"

static bool forget_path(const char *path, bool is_state, struct error *err)
{
    struct fsplan fsplan = {0};
    struct path_end end;
    char here[PATH_MAX];
    bool ok = ((getcwd(here, sizeof here) &&
                path_follow_from(path[0] == '/' ? "/" : here, path, NULL, NULL, &end)) ||
               error_system(err, "cannot follow %s", path)) &&
              fsplan_locate(&fsplan, "/", NULL, err) &&
              (is_state ? project_forget_state : project_forget)(&fsplan, end.path, err);
    fsplan_free(&fsplan);
    return ok;
}

static int forget_main(const struct options *options, struct error *err)
{
    const char *operand = options->operands[0];
    if (options->agents || operand[0] == '/' || !strcmp(operand, ".") ||
        str_starts_with(str_from(operand), STR("./")))
        return forget_path(operand, options->agents, err) ? EXIT_SUCCESS : EXIT_FAILURE;
    struct arena arena = {0};
    const char *path = keep_path(&arena, operand, err);
    int status = EXIT_USAGE;
    if (path)
        status = keep_forget(path, err) ? EXIT_SUCCESS : EXIT_FAILURE;
    else if (strchr(operand, '/') || operand[0] == '.')
        error_append(err, "; for a path, put ./ before it");
    arena_free(&arena);
    return status;
}

const struct command command_forget = {
    "forget",
    forget_main,
    .groups = OPTIONS_FORGET,
    .operands = "NAME|PATH",
    .missing = "no name to forget",
    .operand_max = 1,
    .summary = "Remove what 'run --keep NAME' has kept, or that runs could write PATH",
    .examples = "postern forget agent\n"
                "postern forget ~/bin\n"
                "postern forget --agents ~/app\n",
};
