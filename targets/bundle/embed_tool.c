// A step of the build: writes C that holds the given text files, so that dnnc needs no source tree.
#include <stdio.h>
#include <string.h>

// A bundle is one folder, so an #include of the project's own files loses its path.
static void flatten_include(char *line) {
    static const char start[] = "#include \"";
    const char *slash = strrchr(line, '/');
    if (slash && !strncmp(line, start, strlen(start)) && strchr(slash, '"'))
        memmove(line + strlen(start), slash + 1, strlen(slash + 1) + 1);
}

static int embed(FILE *out, const char *path) {
    FILE *in = fopen(path, "rb");
    if (!in)
        return 1;
    const char *slash = strrchr(path, '/');
    fprintf(out, "    if (!strcmp(name, \"%s\"))\n        return \"", slash ? slash + 1 : path);
    for (char line[4096]; fgets(line, sizeof line, in);) {
        flatten_include(line);
        for (const char *c = line; *c; c++)
            fprintf(out, "\\%03o", (unsigned char)*c);
        fprintf(out, "\"\n\"");
    }
    fprintf(out, "\";\n");
    return fclose(in);
}

int main(int count, char **arguments) {
    FILE *out = count > 1 ? fopen(arguments[1], "w") : NULL;
    if (!out)
        return 1;
    fprintf(out, "#include <string.h>\nconst char *embedded_file(const char *name);\n"
                 "const char *embedded_file(const char *name) {\n");
    int failed = 0;
    for (int i = 2; i < count; i++)
        failed |= embed(out, arguments[i]);
    fprintf(out, "    return NULL;\n}\n");
    return fclose(out) || failed;
}
