/* fetch CONNECTION QUERY: fetches every row as text, by arrays, discards it, and prints how many there were.
 */
#include <sqlext.h>
#include <stdio.h>

enum { MOST_COLUMNS = 32, ROWS = 250, WIDTH = 512 };

int main(int count, char **arguments)
{
    static char values[MOST_COLUMNS][ROWS][WIDTH];
    static SQLLEN lengths[MOST_COLUMNS][ROWS];
    SQLHANDLE environment = nullptr, connection = nullptr, statement = nullptr;
    SQLSMALLINT columns = 0;
    SQLULEN fetched = 0, total = 0;
    SQLRETURN code = SQL_SUCCESS;

    SQLAllocHandle(SQL_HANDLE_ENV, SQL_NULL_HANDLE, &environment);
    SQLSetEnvAttr(environment, SQL_ATTR_ODBC_VERSION, (SQLPOINTER)SQL_OV_ODBC3, 0);
    SQLAllocHandle(SQL_HANDLE_DBC, environment, &connection);
    if (count != 3 || !SQL_SUCCEEDED(SQLDriverConnect(connection, nullptr, (SQLCHAR *)arguments[1], SQL_NTS,
                                                      nullptr, 0, nullptr, SQL_DRIVER_NOPROMPT)))
        return 2;
    SQLAllocHandle(SQL_HANDLE_STMT, connection, &statement);
    SQLSetStmtAttr(statement, SQL_ATTR_ROW_ARRAY_SIZE, (SQLPOINTER)ROWS, 0);
    SQLSetStmtAttr(statement, SQL_ATTR_ROWS_FETCHED_PTR, &fetched, 0);
    SQLExecDirect(statement, (SQLCHAR *)arguments[2], SQL_NTS);
    SQLNumResultCols(statement, &columns);
    for (int i = 0; i < columns && i < MOST_COLUMNS; i++)
        SQLBindCol(statement, (SQLUSMALLINT)(i + 1), SQL_C_CHAR, values[i], WIDTH, lengths[i]);
    while (SQL_SUCCEEDED(code = SQLFetch(statement)))
        total += fetched;
    printf("%lu\n", (unsigned long)total);
    return code != SQL_NO_DATA;
}
