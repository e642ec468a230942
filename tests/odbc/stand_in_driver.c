/* An ODBC driver that is psqlODBC, which it is linked to, but for three things: it names another product, it
 * has each statement translated by vendors.py, and it gives a column named "a TYPE" that type name. */
#include <dlfcn.h>
#include <sqltypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

/* From sql.h, whose declarations would name these functions' parameters otherwise. */
enum {
    SQL_SUCCESS = 0,
    SQL_ERROR = -1,
    SQL_NTS = -3,
    SQL_DESC_TYPE_NAME = 14,
    SQL_DBMS_NAME = 17,
    SQL_DESC_NAME = 1011
};

#define REAL(function) ((typeof(function) *)dlsym(RTLD_NEXT, #function))

SQLRETURN SQLGetInfo(SQLHDBC connection, SQLUSMALLINT what, SQLPOINTER value, SQLSMALLINT room,
                     SQLSMALLINT *length)
{
    if (what != SQL_DBMS_NAME)
        return REAL(SQLGetInfo)(connection, what, value, room, length);
    snprintf(value, (size_t)room, "%s", getenv("STAND_IN_PRODUCT"));
    return SQL_SUCCESS;
}

SQLRETURN SQLColAttribute(SQLHSTMT statement, SQLUSMALLINT column, SQLUSMALLINT field, SQLPOINTER text,
                          SQLSMALLINT room, SQLSMALLINT *length, SQLLEN *number)
{
    char name[64] = "";

    if (field == SQL_DESC_TYPE_NAME)
        REAL(SQLColAttribute)(statement, column, SQL_DESC_NAME, name, sizeof name, length, nullptr);
    if (strncmp(name, "a ", 2) != 0)
        return REAL(SQLColAttribute)(statement, column, field, text, room, length, number);
    snprintf(text, (size_t)room, "%s", name + 2);
    return SQL_SUCCESS;
}

SQLRETURN SQLExecDirectW(SQLHSTMT statement, SQLWCHAR *sql, SQLINTEGER length)
{
    enum { LONGEST = 65536 };
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int translator = socket(AF_UNIX, SOCK_SEQPACKET, 0);
    SQLWCHAR *translated = calloc(LONGEST + 1, sizeof *translated);
    SQLRETURN code = SQL_ERROR;

    if (length == SQL_NTS)
        for (length = 0; sql[length] != 0;)
            length++;
    snprintf(address.sun_path, sizeof address.sun_path, "%s", getenv("STAND_IN_SOCKET"));
    if (connect(translator, (struct sockaddr *)&address, sizeof address) == 0 &&
        write(translator, sql, (size_t)length * sizeof *sql) > 0 &&
        read(translator, translated, LONGEST * sizeof *sql) > 0)
        code = REAL(SQLExecDirectW)(statement, translated, SQL_NTS);
    close(translator);
    free(translated);
    return code;
}
